/* The real product along an axis, and its gradient.
 *
 *     product = MANTISSA 2^EXPONENT,    gradient at x = upstream * product / x
 *
 * Mantissas are multiplied and exponents added separately, while zeros, infinities and NaNs are
 * only counted. So no partial product overflows, and the gradient can divide out any one factor,
 * even a zero.
 */
#include "exported.h"
#include "preconditions.h"
#include "reduce/walk.h"

enum { MANTISSA, EXPONENT, ZEROS, INFINITIES, NANS, FIELDS, UPSTREAM = FIELDS, FACTORS };

/* Mantissas are below 2, so RUN of them have a finite product. Exponents are clamped to
 * FAR_EXPONENT in size, so that their sums cannot overflow. */
enum { RUN = 64, FAR_EXPONENT = 1 << 29 };

#define EXPONENT_MASK ((lane_int)(2 * EXPONENT_BIAS + 1) << MANTISSA_BITS)

INLINE vec power_of_two(ivec exponent) {
    return (vec)((uvec)(exponent + EXPONENT_BIAS) << MANTISSA_BITS);
}

INLINE vec mantissa_of(vec x) { return (vec)(((ivec)x & ~EXPONENT_MASK) | (ivec)vec_splat(1)); }
INLINE ivec exponent_of(vec x) { return (ivec)((uvec)vec_abs(x) >> MANTISSA_BITS) - EXPONENT_BIAS; }
INLINE ivec within(ivec v, lane_int limit) {
    return ivec_min(ivec_max(v, ivec_splat(-limit)), ivec_splat(limit));
}

/* Writes the FIELDS of the single factor x. */
INLINE void split(vec x, vec *parts) {
    const vec one = vec_splat(1), magnitude = vec_abs(x);
    const mask subnormal = vec_lt(magnitude, vec_splat(BY_PRECISION(FLT_MIN, DBL_MIN)));
    const vec normal = x * vec_select(subnormal, vec_splat(0x1p64F), one);
    const ivec exponent = exponent_of(normal) - (ivec)vec_keep(subnormal, (vec)ivec_splat(64));
    parts[MANTISSA] = mantissa_of(normal);
    parts[EXPONENT] =
        vec_keep(mask_and(vec_nonzero(x), vec_lt(magnitude, vec_splat(REAL_INF))), (vec)exponent);
    parts[ZEROS] = vec_keep(vec_eq(x, vec_zero()), one);
    parts[INFINITIES] = vec_keep(vec_eq(magnitude, vec_splat(REAL_INF)), one);
    parts[NANS] = vec_keep(vec_is_nan(x), one);
}

INLINE void multiply_by(vec *product, const vec *factor) {
    product[MANTISSA] *= factor[MANTISSA];
    product[EXPONENT] = (vec)((ivec)product[EXPONENT] + (ivec)factor[EXPONENT]);
    UNROLL
    for (int i = ZEROS; i < FIELDS; i++)
        product[i] += factor[i];
}

INLINE void normalise(vec *product) {
    product[EXPONENT] =
        (vec)within((ivec)product[EXPONENT] + exponent_of(product[MANTISSA]), FAR_EXPONENT);
    product[MANTISSA] = mantissa_of(product[MANTISSA]);
}

/* The real number that `parts` stands for. The power of two goes in as two halves, since it may be
 * out of range by itself. */
INLINE vec assembled(const vec *parts) {
    const mask zero = vec_nonzero(parts[ZEROS]), infinite = vec_nonzero(parts[INFINITIES]);
    const ivec exponent = within((ivec)parts[EXPONENT], 2 * EXPONENT_BIAS - 4),
               half = exponent >> 1;
    const vec ordinary = parts[MANTISSA] * power_of_two(half) * power_of_two(exponent - half);
    const vec special = parts[MANTISSA] * vec_keep(mask_not(zero), vec_splat(1)) *
                        vec_select(infinite, vec_splat(REAL_INF), vec_splat(1));
    return vec_select(vec_nonzero(parts[NANS]), vec_splat(NAN),
                      vec_select(mask_or(zero, infinite), special, ordinary));
}

/* The product in each lane, from the cursor to the end of the tile. */
INLINE void multiply_lanes(cursor at, vec *product) {
    split(vec_splat(1), product);
    while (at.position < at.tile->length) {
        for (int i = 0; i < RUN && at.position < at.tile->length; i++) {
            vec factor[FIELDS];
            if (at.form == ROWS)
                at.width = at.tile->length - at.position;
            split(fetch_input(at, 0, 1), factor);
            multiply_by(product, factor);
            at.position += vector_positions(at.form);
        }
        normalise(product);
    }
}

static void multiply_row(const tile *t, int64_t line, vec *state) {
    vec lanes[FIELDS];
    multiply_lanes((cursor){t, ROWS, line, 0, LANES, ALONE}, lanes);
    real mantissa = 1;
    lane_int exponent = 0;
    for (int i = 0; i < LANES; i++) {
        mantissa *= lanes[MANTISSA][i];
        exponent += ((ivec)lanes[EXPONENT])[i];
    }
    *state_lane(state, FIELDS, line, MANTISSA) = mantissa;
    *(lane_int *)state_lane(state, FIELDS, line, EXPONENT) = exponent;
    for (int i = ZEROS; i < FIELDS; i++)
        *state_lane(state, FIELDS, line, i) = vec_sum_lanes(lanes[i]);
}

static void absorb(const tile *shared, void *state) {
    assert(can_absorb(shared, 1, state));
    const tile t = *shared;
    for (int64_t line = 0; line < t.lines; line += LANES) {
        vec *group = (vec *)state + state_offset(line, FIELDS), product[FIELDS];
        if (t.form == COLUMNS) {
            multiply_lanes((cursor){&t, COLUMNS, line, 0, t.lines - line, ALONE}, product);
            view_state(COLUMNS, product, FIELDS, line, group);
            continue;
        }
        split(vec_splat(1), group);
        for (int64_t row = line; row < least(line + LANES, t.lines); row++)
            multiply_row(&t, row, state);
        normalise(group);
    }
}

static void merge(void *earlier, const void *later, int64_t lines) {
    assert(can_merge(earlier, later, lines));
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines; line += LANES, a += FIELDS, b += FIELDS) {
        multiply_by(a, b);
        normalise(a);
    }
}

static void finish(const void *state, int64_t lines, const results *to) {
    assert(is_state(state, lines));
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += FIELDS)
        store_result(to, 0, line, lines, assembled(s));
}

/* The upstream gradient joins the product as one more factor. */
static void prepare(const void *state, int64_t lines, const results *upstream, void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += FIELDS, f += FACTORS) {
        f[UPSTREAM] = series_load(upstream->values[0], line, lines);
        split(f[UPSTREAM], f);
        multiply_by(f, s);
        normalise(f);
    }
}

INLINE void gradient_step(cursor at, const vec *f) {
    vec others[FIELDS];
    split(fetch_input(at, 0, 1), others);
    others[MANTISSA] = f[MANTISSA] / others[MANTISSA];
    others[EXPONENT] = (vec)((ivec)f[EXPONENT] - (ivec)others[EXPONENT]);
    UNROLL
    for (int i = ZEROS; i < FIELDS; i++)
        others[i] = f[i] - others[i];
    put_output(at, 0, vec_keep(vec_nonzero(f[UPSTREAM]), assembled(others)));
}

static void apply(const tile *t, const void *f) {
    assert(can_apply(t, f));
    write_lines(gradient_step, FACTORS, t, f);
}

const axis_product_kernels EXPORTED(axis_product) = {
    {absorb, merge, finish, FIELDS, .rereads = true}, {prepare, apply}};
