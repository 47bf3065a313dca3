#include "exported.h"
#include "simd.h"

const kernels EXPORTED(kernels) = {
    .lanes = LANES,
    .copy = &EXPORTED(copy),
    .scalar = &EXPORTED(scalar),
    .shifted = &EXPORTED(shifted),
    .shifted_gradient = &EXPORTED(shifted_gradient),
    .softmax = &EXPORTED(softmax),
    .topk = &EXPORTED(topk),
    .merge = &EXPORTED(merge),
    .pointwise = &EXPORTED(pointwise),
    .real_prod = &EXPORTED(real_prod),
    .log_dot = EXPORTED(log_dot),
    .kbest = &EXPORTED(kbest),
    .real_product = &EXPORTED(real_product),
    .max_product = &EXPORTED(max_product),
    .log_product = &EXPORTED(log_product),
    .operators = EXPORTED(operators),
    .move = &EXPORTED(move),
    .indexed = &EXPORTED(indexed),
    .masks = &EXPORTED(masks),
    .models = &EXPORTED(models),
};
