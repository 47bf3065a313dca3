/* Arithmetic on sizes. */
#pragma once

#include <stdint.h>

enum { KIB = 1024 };

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t abs64(int64_t a) { return a < 0 ? -a : a; }

/* For a >= 0. The comparison spares small calls a division. */
static inline int64_t ceil_div(int64_t a, int64_t b) { return a <= b ? a > 0 : (a - 1) / b + 1; }

/* In both, `unit` has to be a power of two. */
static inline int64_t round_up(int64_t a, int64_t unit) { return (a + unit - 1) & -unit; }
static inline int64_t round_down(int64_t a, int64_t unit) { return a & -unit; }

static inline int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

/* Cuts `total` evenly into the fewest pieces of at most `limit`, and returns a piece's size.
 * That size is a multiple of `unit` unless one piece is enough. `limit` has to be a multiple
 * too. */
static inline int64_t even_piece(int64_t total, int64_t limit, int64_t unit) {
    return total <= limit ? total : round_up(ceil_div(total, ceil_div(total, limit)), unit);
}
