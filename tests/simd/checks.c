#include "checks.h"

#include "exported.h"
#include "math/exp.h"
#include "math/log.h"
#include "simd/bit_lanes.h"
#include "simd/state.h"
#ifdef HAS_LOOKUP
#include "math/table_exp.h"
#endif

#include "dispatch/float_mode.h"
#include "tests/support/buffer.h"

static vec random_vec(void) {
    const real specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, 1, -1};
    vec v;
    for (int i = 0; i < LANES; i++)
        v[i] = one_in(2) ? specials[random_below(COUNT(specials))] : (real)random_normal();
    return v;
}

static mask mask_from(unsigned bits) {
    return ivec_gt(ivec_splat((lane_int)bits) >> ivec_iota() & 1, ivec_splat(0));
}

#define EXPECT_MASK(m, condition) assert_int_equal(mask_bits(m) >> i & 1, condition)

static void check_reals(vec a, vec b, vec c) {
    const vec larger = vec_max(a, b), smaller = vec_min(a, b), fused = vec_fma(a, b, c),
              logs = vec_log(a);
    for (int i = 0; i < LANES; i++) {
        EXPECT_MASK(vec_eq(a, b), a[i] == b[i]);
        EXPECT_MASK(vec_ne(a, b), a[i] != b[i]);
        EXPECT_MASK(vec_lt(a, b), a[i] < b[i]);
        EXPECT_MASK(vec_le(a, b), a[i] <= b[i]);
        EXPECT_MASK(vec_not_le(a, b), !(a[i] <= b[i]));
        EXPECT_MASK(vec_either_nan(a, b), isnan(a[i]) || isnan(b[i]));
        if (!isnan(a[i]) || !isnan(larger[i]))
            expect_near("max", i, larger[i], a[i] > b[i] ? a[i] : b[i], 0);
        if (!isnan(a[i]) || !isnan(smaller[i]))
            expect_near("min", i, smaller[i], a[i] < b[i] ? a[i] : b[i], 0);
        expect_near("fma", i, fused[i],
                    HAS_FMA ? BY_PRECISION(fmaf, fma)(a[i], b[i], c[i]) : a[i] * b[i] + c[i], 0);
        expect_near("sqrt", i, vec_sqrt(a)[i], BY_PRECISION(sqrtf, sqrt)(a[i]), 0);
        expect_near("floor", i, vec_floor(a)[i], floor(a[i]), 0);
        expect_near("log", i, logs[i], exact_log(a[i]), epsilon() * fabsl(exact_log(a[i])));
        assert_int_equal(((ivec)vec_splat(a[0]))[i], ((ivec)a)[0]);
    }
}

static void check_masks(ivec a, ivec b, unsigned bits, unsigned other_bits) {
    const mask m = mask_from(bits), other = mask_from(other_bits);
    assert_int_equal(mask_bits(m), bits);
    assert_int_equal(mask_bits(mask_and(m, other)), bits & other_bits);
    assert_int_equal(mask_bits(mask_or(m, other)), bits | other_bits);
    assert_int_equal(mask_bits(mask_not(m)), ~bits & ((1U << LANES) - 1));
    assert_int_equal(mask_any(m), bits != 0);
    assert_int_equal(mask_all(mask_not(m)), bits == 0);
    assert_int_equal(mask_count(m), __builtin_popcount(bits));
    const ivec packed = ivec_compress(m, a);
    for (int i = 0, kept = 0; i < LANES; i++) {
        const bool on = bits >> i & 1;
        EXPECT_MASK(ivec_eq(a, b), a[i] == b[i]);
        EXPECT_MASK(ivec_gt(a, b), a[i] > b[i]);
        assert_int_equal(ivec_max(a, b)[i], a[i] > b[i] ? a[i] : b[i]);
        assert_int_equal(ivec_min(a, b)[i], a[i] < b[i] ? a[i] : b[i]);
        assert_int_equal(ivec_select(m, a, b)[i], on ? a[i] : b[i]);
        assert_int_equal(((ivec)vec_keep(m, (vec)a))[i], on ? a[i] : 0);
        assert_int_equal(((ivec)vec_keep_unless_zero(vec_keep(m, vec_splat(0.5F)), (vec)a))[i],
                         on ? a[i] : 0);
        assert_int_equal(ivec_increment(m, a)[i], a[i] + on);
        if (!on)
            continue;
        assert_int_equal(ivec_pack(bits, a)[kept], a[i]);
        assert_int_equal(ivec_unpack(bits, a)[i], a[kept]);
        assert_int_equal(packed[kept++], a[i]);
    }
    uint8_t truths[4 * LANES];
    store_truths(truths, (mask[]){m, other, mask_not(other), mask_not(m)});
    const unsigned stored[] = {bits, other_bits, ~other_bits, ~bits};
    for (int i = 0; i < 4 * LANES; i++)
        assert_int_equal(truths[i], stored[i / LANES] >> i % LANES & 1);
    assert_int_equal(mask_bits(mask_of_bits(bits)), bits);
    assert_int_equal(count_lanes(bits), __builtin_popcount(bits));
}

static void check_bytes(void) {
    uint8_t bytes[64], copy[64] = {0};
    uint64_t nonzero = 0;
    for (int i = 0; i < COUNT(bytes); i++) {
        bytes[i] = (uint8_t)(1U << random_below(16));
        nonzero |= (uint64_t)(bytes[i] != 0) << i;
    }
    assert_int_equal(nonzero_bytes(bytes), nonzero);
    for (int size = 1; size <= 2; size++) {
        _Alignas(2) uint8_t aligned[64];
        const ivec v = load_narrow(memcpy(aligned, bytes, sizeof bytes), size);
        for (int64_t i = 0; i < LANES; i++)
            assert_int_equal(v[i], size == 1 ? bytes[i] : bytes[2 * i] | bytes[2 * i + 1] << 8);
        store_narrow(memset(aligned, 0, sizeof aligned), size, v);
        assert_memory_equal(aligned, memcpy(copy, bytes, (size_t)LANES * size), sizeof copy);
    }
}

static void check_across_lanes(void) {
    enum { STRIDE = LANES + 3 };
    real square[LANES * STRIDE], sum = 0, best = 0;
    vec columns[LANES];
    for (int i = 0; i < LANES * STRIDE; i++)
        square[i] = (real)random_below(1000);
    vec_load_transposed(square, STRIDE, columns);
    for (int i = 0; i < LANES; i++) {
        for (int j = 0; j < LANES; j++)
            assert_true(columns[j][i] == square[i * STRIDE + j]);
        sum += square[i];
        best = square[i] > best ? square[i] : best;
    }
    for (int j = 0; j < LANES; j++) {
        assert_true(across_lanes(false, columns)[j] == vec_sum_lanes(columns[j]));
        assert_true(across_lanes(true, columns)[j] == vec_max_lanes(columns[j]));
    }
    assert_true(vec_sum_lanes(vec_load(square)) == sum);
    assert_true(vec_max_lanes(vec_load(square)) == best);
    const ivec offsets = ivec_iota() * STRIDE;
    assert_false(mask_any(vec_ne(vec_gather(square, (const lane_int *)&offsets), columns[0])));
#ifdef HAS_SHIFT_IN
    const vec limit = vec_splat(one_in(2) ? best : one_in(2) ? best - 1 : -1);
    assert_int_equal(shift_in_all_le(3, false, vec_load(square), limit), 6 + (limit[0] == best));
    assert_int_equal(shift_in_all_le(3, true, vec_load(square), limit), 6 + (limit[0] < 0));
#endif
}

static void primitives(void) {
    const unsigned all = (1U << LANES) - 1;
    for (unsigned round = 0; round < 300; round++) {
        const vec a = random_vec(), b = random_vec();
        check_reals(a, b, random_vec());
        check_masks((ivec)a, (ivec)b, (round < 256 ? round * 257 : (unsigned)random_bits()) & all,
                    (unsigned)random_bits() & all);
        check_across_lanes();
        check_bytes();
    }
}

static void partial_access(void) {
    for (int round = 0; round < 8 * LANES; round++) {
        const int count = 1 + round % LANES;
        buffer b = new_buffer(dtype, DIMS(count), DENSE);
        const vec v = __builtin_convertvector(ivec_iota(), vec);
        vec_store_first(b.view.data, count, v);
        const vec loaded = vec_load_first(b.view.data, count, vec_splat(-5));
        for (int i = 0; i < LANES; i++)
            assert_true(i < count ? loaded[i] == v[i] && get(&b, i) == i : loaded[i] == -5);
        buffer floats = new_buffer(DIOID_F32, DIMS(count), DENSE);
        vec_store_floats(floats.view.data, count, v);
        const vec widened = vec_load_floats(floats.view.data, count);
        for (int i = 0; i < LANES; i++)
            assert_true(i < count ? widened[i] == v[i] && get(&floats, i) == i : widened[i] == 0);
        FREE(&b, &floats);
    }
}

/* Through memory, so that the compiler cannot move the arithmetic out of the mode. */
static __attribute__((noinline)) void exp_flushed(const real *x, real *y, int count) {
    const float_mode mode = enter_float_mode(true);
    for (int i = 0; i < count; i += LANES)
        vec_store(y + i, vec_exp(vec_load(x + i)));
    leave_float_mode(mode);
}

enum { BATCH = 1024 };

typedef struct worst_case {
    double error, at;
} worst_case;

/* In float32 the oracle is libm's double exp, which is quick enough for every float. */
static void check_exp_batch(const real *x, worst_case *worst) {
    real y[BATCH];
    exp_flushed(x, y, BATCH);
    const double eps = epsilon(), tiny = smallest_normal(), bound = EXP_ERROR_BOUND;
    for (int i = 0; i < BATCH; i++) {
#if REAL_BITS == 32
        const double wanted = x[i] < -200 ? 0 : x[i] > -1e-6F ? 1.0 + x[i] : exp((double)x[i]);
#else
        const long double wanted = expl(x[i]);
#endif
        if (y[i] == 0 && wanted < tiny * (1 + bound * eps))
            continue;
        const double error = fabs((double)((y[i] - wanted) / wanted)) / eps;
        if (!(error <= bound) || y[i] < tiny)
            fail_case("exp(%a) is %a", (double)x[i], (double)y[i]);
        if (error > worst->error)
            *worst = (worst_case){error, x[i]};
    }
}

#ifdef HAS_LOOKUP
static void check_table_exp(void) {
    double worst = 0;
    for (int64_t i = 0; i < scaled(500000, 100); i++) {
        const vec peak = vec_splat((real)random_uniform(-1, 1) * (i % 2 ? 8 : TABLE_EXP_REACH));
        vec x = peak;
        x[0] = -REAL_INF;
        for (int j = 2; j < LANES; j++)
            x[j] -= (real)random_uniform(0, j % 2 ? 86 : 2);
        const vec y = table_exp(exp_origin_for(peak), x);
        assert_true(y[0] == 0);
        for (int j = 2; j < LANES; j++) {
            const double wanted = exp((double)x[j] - peak[0]);
            worst = fmax(worst, expect_near("table exp", i, (double)y[j] / y[1], wanted,
                                            TABLE_EXP_ERROR_BOUND * epsilon() * wanted));
        }
    }
    printf("worst relative error of the table's exp: %.2f epsilon\n",
           worst * TABLE_EXP_ERROR_BOUND);
}
#endif

static void exponential(void) {
#ifdef HAS_LOOKUP
    check_table_exp();
#endif
    real x[BATCH] = {0, -0.0F, -INFINITY, -REAL_MAX, NAN}, y[BATCH];
    exp_flushed(x, y, BATCH);
    assert_true(y[0] == 1 && y[1] == 1 && y[2] == 0 && y[3] == 0 && isnan(y[4]));

    worst_case worst = {0, 0};
    const int64_t batches = scaled(REAL_BITS == 32 ? 0x7f800000 / BATCH : 20000, 20);
    for (int64_t batch = 0; batch < batches; batch++) {
        if (!slow_machine && !(is_in_share(batch) && is_in_share(batch / 4))) /* a 16th if brief */
            continue;
        for (int i = 0; i < BATCH; i++) {
            if (REAL_BITS == 32 && !slow_machine)
                x[i] = -(union {
                            lane_int bits;
                            real value;
                        }){(lane_int)(batch * BATCH + i)}
                            .value;
            else
                x[i] = (real)random_uniform(i % 2 ? -2 : EXP_FLOOR - 2, 0);
        }
        check_exp_batch(x, &worst);
    }
    printf("worst relative error of exp: %.2f epsilon at %a\n", worst.error, worst.at);
}

/* Mostly around 1, where the error is largest. */
static void logarithm(void) {
    assert_true(log_of_normal(vec_splat(1))[0] == 0 && isnan(log_of_normal(vec_splat(NAN))[0]));
    double worst = 0;
    const int64_t count = scaled(BY_PRECISION(1 << 24, 1 << 20), 2048),
                  step = (((int64_t)2 << MANTISSA_BITS) / count - 1) | 1;
    for (int64_t i = 0; i < count; i += LANES) {
        const ivec near_one = (ivec)vec_splat(0.7F) + (ivec_iota() + (lane_int)i) * (lane_int)step;
        const vec x = i % 64 ? (vec)near_one : (vec)near_one * (real)exp(random_uniform(-80, 80));
        const vec y = log_of_normal(x);
        for (int j = 0; j < LANES; j++) {
            const long double wanted = REAL_BITS == 32 ? log(x[j]) : exact_log(x[j]);
            worst = fmax(worst, expect_near("log", i + j, y[j], wanted,
                                            LOG_ERROR_BOUND * epsilon() * fabsl(wanted)));
        }
    }
    printf("worst relative error of log: %.2f epsilon\n", worst * LOG_ERROR_BOUND);
}

const simd_checks EXPORTED(simd_checks) = {primitives, partial_access, exponential, logarithm};
