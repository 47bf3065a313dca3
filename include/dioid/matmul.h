/* Batched matrix products.
 *
 * `a` is [..., M, K], `b` is [..., K, N] and `out` is [..., M, N]. The leading axes of `a` and `b`
 * broadcast by NumPy's rules. A transpose is a view, and so is a vector: give it an axis of length
 * 1 for a matrix-vector, inner or outer product. With K = 0 the product is the semiring's zero.
 */
#ifndef DIOID_MATMUL_H
#define DIOID_MATMUL_H

#include <dioid/semiring.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Describes a dense `out`, with NULL data for the caller to fill in. */
DIOID_API dioid_status dioid_matmul_shape(dioid_context *ctx, const dioid_tensor *a,
                                          const dioid_tensor *b, dioid_tensor *out);

/* In DIOID_REAL, DIOID_LOG, DIOID_MAX or DIOID_MIN. In the last three, an entry is what dioid_sum()
 * gives for the K terms a + b, so -inf + inf makes it NaN.
 *
 * `where` is NULL or, for max and min, has the shape of `out`. It receives the first k that wins,
 * or -1 where the result is the zero.
 *
 * Flags: DIOID_ACCUMULATE, if `where` is NULL. */
DIOID_API dioid_status dioid_matmul(dioid_context *ctx, dioid_semiring semiring,
                                    const dioid_tensor *a, const dioid_tensor *b,
                                    const dioid_tensor *out, const dioid_tensor *where,
                                    uint32_t flags);

/* `grad_a` and `grad_b` have the shapes of `a` and `b`, and are summed over the axes along which
 * those were broadcast. Either may be NULL. `where` is what dioid_matmul() wrote, or NULL to find
 * the winners again.
 *
 * The real gradients are plain products, in which 0 times a NaN or an infinity is NaN. The others
 * follow dioid_sum_backward().
 *
 * Flags: DIOID_ACCUMULATE, as a plain addition. */
DIOID_API dioid_status dioid_matmul_backward(dioid_context *ctx, dioid_semiring semiring,
                                             const dioid_tensor *a, const dioid_tensor *b,
                                             const dioid_tensor *where,
                                             const dioid_tensor *grad_out,
                                             const dioid_tensor *grad_a, const dioid_tensor *grad_b,
                                             uint32_t flags);

/* out = alpha a b + beta out, with both factors rounded to the tensors' type. As in BLAS, a factor
 * of 0 means that what it multiplies is not read.
 *
 * Flags: none. */
DIOID_API dioid_status dioid_gemm(dioid_context *ctx, double alpha, const dioid_tensor *a,
                                  const dioid_tensor *b, double beta, const dioid_tensor *out,
                                  uint32_t flags);

/* The kernels that BLIS has chosen for this CPU, such as "zen3". It does the large real and log
 * products, whatever the context's ISA. */
DIOID_API const char *dioid_blis_configuration(void);

#ifdef __cplusplus
}
#endif
#endif
