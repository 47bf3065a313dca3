#include "core/blis_calls.h"

#include "dispatch/cpu.h"

#include <blis.h>

enum { SMALL_SIDE = 512 };

/* The linker sends BLIS's own calls here. BLIS gives a CPU that it does not know, such as Zen 5,
 * its generic kernels, at a sixth of the speed. And it gives a Xeon AVX2 kernels unless it can tell
 * from the model's name that there are two FMA units, which most virtual machines hide. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
arch_t __real_bli_cpuid_query_id(void);
arch_t __wrap_bli_cpuid_query_id(void);
arch_t __wrap_bli_cpuid_query_id(void) {
    const arch_t chosen = __real_bli_cpuid_query_id();
#ifdef BLIS_CONFIG_SKX
    if ((chosen == BLIS_ARCH_GENERIC || chosen == BLIS_ARCH_HASWELL) &&
        dio_cpu_features() & CPU_AVX512)
        return BLIS_ARCH_SKX;
#endif
#ifdef BLIS_CONFIG_HASWELL
    if (chosen == BLIS_ARCH_GENERIC && dio_cpu_features() & CPU_AVX2)
        return BLIS_ARCH_HASWELL;
#endif
    return chosen;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

const char *dio_blis_configuration(void) {
    bli_init();
    return bli_arch_string(bli_arch_query_id());
}

/* BLIS's path for small matrices, which does not pack them, is a tenth faster at 256. But in 0.9
 * its float32 kernels for ragged edges and for dot products read past the operands' ends, and a
 * float64 one is reported to get an offset wrong. Negative strides, which it also fails on, never
 * come here. */
static bool may_skip_packing(const product_tile *t, int size) {
    const bool takes_dots = t->a.step == 1 && t->b.line_stride == 1;
    return size == sizeof(float) && !takes_dots && t->rows % 4 == 0 && t->columns % 4 == 0 &&
           t->rows <= SMALL_SIDE && t->columns <= SMALL_SIDE && t->depth <= SMALL_SIDE;
}

void dio_blis_multiply(const product_tile *t, int size) {
    rntm_t serial = BLIS_RNTM_INITIALIZER;
    bli_rntm_set_num_threads(1, &serial);
    if (!may_skip_packing(t, size))
        bli_rntm_disable_l3_sup(&serial);
    const plane a = t->a, b = t->b, c = t->c;
    if (size == sizeof(float)) {
        float alpha = (float)t->alpha, beta = (float)t->beta;
        bli_sgemm_ex(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, t->rows, t->columns, t->depth, &alpha,
                     a.data, a.line_stride, a.step, b.data, b.line_stride, b.step, &beta, c.data,
                     c.line_stride, c.step, NULL, &serial);
    } else {
        double alpha = t->alpha, beta = t->beta;
        bli_dgemm_ex(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, t->rows, t->columns, t->depth, &alpha,
                     a.data, a.line_stride, a.step, b.data, b.line_stride, b.step, &beta, c.data,
                     c.line_stride, c.step, NULL, &serial);
    }
}
