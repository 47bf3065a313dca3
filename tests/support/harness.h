/* What every test file uses: the context under test, seeded randomness and checks. */
#pragma once

#include <dioid/dioid.h>

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Fresh for each test, with one thread and the ISA under test. */
extern dioid_context *ctx;

/* The precision of the running test. */
extern int32_t dtype;

/* Set for emulators and sanitizers, which get fewer and smaller cases. */
extern bool slow_machine;
static inline int64_t scaled(int64_t native, int64_t slow) { return slow_machine ? slow : native; }

extern bool under_bochs;

/* log and log1p, refined by a step of Newton's method, because Bochs gives the x87's logarithms
 * only a double's digits. */
long double exact_log(long double x);
long double exact_log1p(long double x);

int set_up_f32(void **state);
int set_up_f64(void **state);
int tear_down(void **state);

#define TEST(name) static void name(void **state __attribute__((unused)))
#define ONCE(name)                                                                                 \
    { #name, name, set_up_f32, tear_down, NULL }
#define IN_BOTH_PRECISIONS(name)                                                                   \
    {#name "/f32", name, set_up_f32, tear_down, NULL}, {                                           \
#name "/f64", name, set_up_f64, tear_down, NULL                                            \
    }

/* A test whose body draws and checks one case, given its number `round`. The fuzzer runs it too. */
#define RANDOM_TEST(name, rounds)                                                                  \
    static random_round name##_round;                                                              \
    __attribute__((constructor)) static void name##_enlist(void) { enlist(name##_round); }         \
    TEST(name) {                                                                                   \
        for (int round = 0; round < (rounds); round++)                                             \
            name##_round(round);                                                                   \
    }                                                                                              \
    static void name##_round(int round __attribute__((unused)))

typedef void random_round(int round);
void enlist(random_round *test);
random_round *any_random_test(void);

typedef struct group {
    const char *name;
    const struct CMUnitTest *tests;
    size_t count;
} group;
#define GROUP_OF(name, ...)                                                                        \
    static const struct CMUnitTest name##_tests[] = {__VA_ARGS__};                                 \
    const group name##_group = {#name, name##_tests, COUNT(name##_tests)}

/* Each test starts from the same seed. */
uint64_t random_bits(void);
int64_t random_below(int64_t limit);
double random_uniform(double low, double high);
double random_normal(void);
static inline bool one_in(int64_t n) { return random_below(n) == 0; }

/* The next draws follow these bytes, two each, so that a changed byte changes one choice. */
void steer_draws(const uint8_t *bytes, size_t count);

/* Properties of the running test's precision. */
double epsilon(void);
double smallest_normal(void);
double lowest(void);
double rounded(double x);

/* Zeroed memory that the test fails without. */
void *allocate(int64_t count, size_t size);

/* Describes the current case, for the message if a check fails. */
__attribute__((format(printf, 1, 2))) void describe(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void fail_case(const char *format, ...);

#define OK(call) expect_status(#call, call, DIOID_OK, "")
#define REFUSED(call, status, words) expect_status(#call, call, DIOID_ERROR_##status, words)
/* The message has to contain `words`. */
void expect_status(const char *what, dioid_status got, dioid_status wanted, const char *words);

/* NaN only matches NaN, and an infinity itself. Returns the error as a fraction of the tolerance.
 */
double expect_near(const char *what, int64_t index, double got, long double wanted,
                   long double tolerance);
