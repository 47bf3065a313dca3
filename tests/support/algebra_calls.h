/* The operations on two tensors of elements, and the product along an axis, behind one signature,
 * for the tests and the benchmarks. */
#pragma once

#include <dioid/dioid.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum algebra_kind { ADD, MUL, DOT, MATMUL, PROD, KIND_COUNT } algebra_kind;
extern const char *const kind_names[KIND_COUNT];

/* PROD has no b, and only it and DOT an axis. Backward, `out` is the upstream gradient. */
typedef struct algebra_call {
    algebra_kind kind;
    dioid_semiring semiring;
    int32_t axis;
    const dioid_tensor *a, *b, *out, *where, *grad_a, *grad_b;
    uint32_t flags;
} algebra_call;

dioid_status algebra_forward(dioid_context *ctx, algebra_call c);
dioid_status algebra_backward(dioid_context *ctx, algebra_call c);

/* 0 if there is no axis for them. */
int64_t component_count(dioid_semiring semiring, int64_t k);

bool has_winners(algebra_kind kind, dioid_semiring semiring);

#ifdef __cplusplus
}
#endif
