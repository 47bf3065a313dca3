/* The drivers of matrix products. Their tensors have been checked, and `out` is not empty. */
#pragma once

#include "matmul/batch.h"
#include "matmul/blis_kernels.h"
#include "runtime/threads.h"

/* A backward pass has the upstream gradient as its `out`. What is absent is NULL. */
typedef struct product {
    const kernels *kernels;
    const dioid_tensor *a, *b, *out, *where;
    const dioid_tensor *grad_a, *grad_b;
    bool accumulate, smallest;
    double alpha, beta; /* of a real product, which ignores `accumulate` */
} product;

/* Threads and scratch for all the stages of a call, which must not fail once it has written. */
typedef struct workspace {
    team team;
    const blis_kernel *blis; /* NULL if the ISA has none */
    char *workers, *shared;
    int64_t worker_bytes;
} workspace;

/* Each worker gets PRODUCT_SCRATCH elements and `worker_bytes` more. */
dioid_status dio_reserve_workspace(dioid_context *ctx, const product *p, int64_t worker_bytes,
                                   int64_t shared_bytes, workspace *w);

static inline char *worker_scratch(const workspace *w, int worker) {
    return w->workers + worker * w->worker_bytes;
}

/* The product of the transposes, if that puts long contiguous runs of `out` along its rows, which
 * is where vectors go. `room` holds the transposed tensors. */
product dio_oriented(const product *p, dioid_tensor room[4]);

/* The real product as a stage. Its `out` may be broadcast along the batch, which sums over that. */
void dio_multiply(const workspace *w, const product *given);

typedef dioid_status product_driver(dioid_context *ctx, const product *p);
product_driver dio_real_product, dio_real_product_backward;
product_driver dio_log_product, dio_log_product_backward;
product_driver dio_max_product, dio_max_product_backward; /* and min */
