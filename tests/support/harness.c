#include "harness.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

dioid_context *ctx;
int32_t dtype;
bool slow_machine, under_bochs;

static uint64_t seed;
static const uint8_t *steering;
static size_t steering_left;
static char description[300];

static random_round *random_tests[64];
static int random_test_count;

void enlist(random_round *test) {
    assert_true(random_test_count < COUNT(random_tests));
    random_tests[random_test_count++] = test;
}

random_round *any_random_test(void) { return random_tests[random_below(random_test_count)]; }

static int set_up(int32_t precision) {
    dtype = precision;
    seed = 1;
    description[0] = '\0';
    return dioid_context_create(&ctx) || dioid_set_num_threads(ctx, 1);
}

int set_up_f32(void **state __attribute__((unused))) { return set_up(DIOID_F32); }
int set_up_f64(void **state __attribute__((unused))) { return set_up(DIOID_F64); }

int tear_down(void **state __attribute__((unused))) {
    dioid_context_destroy(ctx);
    ctx = NULL;
    return 0;
}

void steer_draws(const uint8_t *bytes, size_t count) {
    steering = bytes;
    steering_left = count;
}

/* The high halves of two steps of Knuth's 64-bit congruential generator. */
uint64_t random_bits(void) {
    if (steering_left >= 2) {
        seed = (uint64_t)(steering[0] << 8 | steering[1]);
        steer_draws(steering + 2, steering_left - 2);
    }
    uint64_t bits = 0;
    for (int i = 0; i < 2; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        bits = bits << 32 | seed >> 32;
    }
    return bits;
}

int64_t random_below(int64_t limit) { return (int64_t)(random_bits() % (uint64_t)limit); }

double random_uniform(double low, double high) {
    return low + (high - low) * 0x1p-53 * (double)(random_bits() >> 11);
}

/* A sum of three uniform numbers is near enough to normal, and quick under emulation. */
double random_normal(void) {
    return random_uniform(-1, 1) + random_uniform(-1, 1) + random_uniform(-1, 1);
}

double epsilon(void) { return dtype == DIOID_F32 ? FLT_EPSILON : DBL_EPSILON; }
double smallest_normal(void) { return dtype == DIOID_F32 ? FLT_MIN : DBL_MIN; }
double lowest(void) { return dtype == DIOID_F32 ? -FLT_MAX : -DBL_MAX; }
double rounded(double x) { return dtype == DIOID_F32 ? (float)x : x; }

void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        fail_case("out of memory");
    return memory;
}

void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void fail_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error("%s: ", description);
    vprint_error(format, arguments);
    print_error("\n");
    va_end(arguments);
    fail();
    abort();
}

void expect_status(const char *what, dioid_status got, dioid_status wanted, const char *words) {
    if (got != wanted || !strstr(dioid_last_error(ctx), words))
        fail_case("%s gave %s \"%s\", not %s \"%s\"", what, dioid_status_name(got),
                  dioid_last_error(ctx), dioid_status_name(wanted), words);
}

double expect_near(const char *what, int64_t index, double got, long double wanted,
                   long double tolerance) {
    if (got == wanted || (isnan(got) && isnan(wanted)))
        return 0;
    /* Past the largest number, infinity is the nearest there is. */
    if (isinf(got) && isfinite(wanted) && got * wanted > 0 && fabsl(wanted) + tolerance > -lowest())
        return 0;
    const long double error = fabsl(got - wanted);
    if (!isfinite(error) || !(error <= tolerance))
        fail_case("%s[%" PRId64 "] is %.17g, not %.17Lg within %.3Lg", what, index, got, wanted,
                  tolerance);
    return (double)(error / tolerance);
}

long double exact_log(long double x) {
    const long double y = logl(x);
    return isfinite(y) ? y + (x < 2 && x > 0.5L ? x * expm1l(-y) + (x - 1) : x * expl(-y) - 1) : y;
}

long double exact_log1p(long double x) {
    const long double y = log1pl(x);
    return fabsl(x) >= 0.5L ? exact_log(1 + x) : x == 0 ? x : y + (x - expm1l(y)) / (1 + x);
}
