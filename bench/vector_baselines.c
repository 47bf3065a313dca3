#include "vector_baselines.h"

#include "exported.h"
#include "simd.h"

#include <sleef.h>

#if defined(__AVX512F__)
#define SLEEF_EXP Sleef_expf16_u10avx512f
#elif defined(__AVX2__)
#define SLEEF_EXP Sleef_expf8_u10avx2
#elif defined(__aarch64__)
#define SLEEF_EXP Sleef_expf4_u10advsimd
#else
#define SLEEF_EXP Sleef_expf4_u10sse2
#endif

static float read_all(const float *x, int64_t count) {
    enum { CHAINS = 8, SPAN = CHAINS * LANES };
    ivec seen[CHAINS] = {0};
    for (int64_t i = 0; i + SPAN <= count; i += SPAN) {
        UNROLL
        for (int64_t j = 0; j < CHAINS; j++)
            seen[j] |= (ivec)vec_load(x + i + j * LANES);
    }
    UNROLL
    for (int j = 1; j < CHAINS; j++)
        seen[0] |= seen[j];
    return vec_sum_lanes((vec)seen[0]);
}

static void sleef_logsumexp(const float *x, int64_t rows, int64_t length, float *out) {
    for (int64_t row = 0; row < rows; row++, x += length) {
        vec peaks = vec_load(x), sum = vec_zero();
        for (int64_t i = 0; i < length; i += LANES)
            peaks = vec_max(peaks, vec_load(x + i));
        const float peak = vec_max_lanes(peaks);
        for (int64_t i = 0; i < length; i += LANES)
            sum += SLEEF_EXP(vec_load(x + i) - peak);
        out[row] = peak + logf(vec_sum_lanes(sum));
    }
}

static float add_and_max(int64_t terms) {
    enum { CHAINS = VECTOR_REGISTERS / 2 - 1 };
    vec sums[CHAINS], best[CHAINS];
    UNROLL
    for (int j = 0; j < CHAINS; j++)
        sums[j] = best[j] = vec_splat((float)(terms + j));
    UNROLL_BY(4)
    for (int64_t i = 0; i < terms; i += CHAINS * LANES) {
        UNROLL
        for (int j = 0; j < CHAINS; j++)
            best[j] = vec_max(best[j], sums[j] += 1);
    }
    UNROLL
    for (int j = 1; j < CHAINS; j++)
        best[0] += best[j];
    return vec_sum_lanes(best[0]);
}

const vector_baselines EXPORTED(baselines) = {read_all, sleef_logsumexp, add_and_max};
