/* One list of the reductions, behind one signature, for the tests and the benchmarks. */
#pragma once

#include <dioid/dioid.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The sums come first, and have the numbers of their semirings. K-best is tested with top-k. */
typedef enum operation_id {
    SUM_REAL = DIOID_REAL,
    SUM_LOG = DIOID_LOG,
    SUM_MAX = DIOID_MAX,
    SUM_MIN = DIOID_MIN,
    SUM_ENTROPY = DIOID_ENTROPY,
    SUM_CROSS_ENTROPY = DIOID_CROSS_ENTROPY,
    SUM_KL = DIOID_KL,
    SUM_VARIANCE = DIOID_VARIANCE,
    LOGSUMEXP,
    SOFTMAX,
    LOG_SOFTMAX,
    ENTROPY,
    CROSS_ENTROPY,
    KL_DIVERGENCE
} operation_id;

/* A tensor with more than one component has them on axis 0; so have p_logits and q_logits here. */
typedef struct operation {
    operation_id id;
    const char *name;
    int inputs, outputs; /* components */
    int scores;          /* how many of the inputs are log-weights */
    bool keeps_axis, has_where;
} operation;

enum { OPERATION_COUNT = 14 };
extern const operation operations[OPERATION_COUNT];

#define EACH_OPERATION(op)                                                                         \
    for (const operation *(op) = operations; (op) < operations + OPERATION_COUNT; (op)++)

const operation *find_operation(operation_id id);

dioid_status run_forward(dioid_context *ctx, const operation *op, const dioid_tensor *x, int axis,
                         const dioid_tensor *out, const dioid_tensor *where, uint32_t flags);

/* Uses whichever of `x` and `out` the operation's backward pass takes. */
dioid_status run_backward(dioid_context *ctx, const operation *op, const dioid_tensor *x,
                          const dioid_tensor *out, int axis, const dioid_tensor *where,
                          const dioid_tensor *grad_out, const dioid_tensor *grad_x, uint32_t flags);

/* Index `i` of axis 0, without that axis. */
dioid_tensor component_of(const dioid_tensor *t, int i);

#ifdef __cplusplus
}
#endif
