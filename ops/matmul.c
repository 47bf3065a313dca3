/* Matrix products and their backward pass. */
#include "core/blis_calls.h"
#include "core/overlap.h"
#include "core/product.h"
#include "core/scatter.h"
#include "ops/tensor.h"

static const struct {
    product_driver *forward, *backward;
} drivers[] = {
    [DIOID_REAL] = {dio_real_product, dio_real_product_backward},
    [DIOID_LOG] = {dio_log_product, dio_log_product_backward},
    [DIOID_MAX] = {dio_max_product, dio_max_product_backward},
    [DIOID_MIN] = {dio_max_product, dio_max_product_backward},
};

static dioid_status refuse_factors(dioid_context *ctx, const dioid_tensor *a, const dioid_tensor *b,
                                   const char *reason) {
    return REFUSE(ctx, DIOID_ERROR_SHAPE, "a has shape %s and b %s, but %s",
                  dio_list_text(a->shape, a->rank).text, dio_list_text(b->shape, b->rank).text,
                  reason);
}

static dioid_status product_shape(dioid_context *ctx, const dioid_tensor *a, const dioid_tensor *b,
                                  extents *shape) {
    if (a->rank < 2 || b->rank < 2)
        return refuse_factors(ctx, a, b, "each needs at least two axes");
    if (columns_of(a) != rows_of(b))
        return refuse_factors(ctx, a, b, "their inner sizes differ");
    shape->rank = (int)max64(a->rank, b->rank);
    for (int from_end = 3; from_end <= shape->rank; from_end++) {
        const int64_t in_a = a->rank < from_end ? 1 : a->shape[a->rank - from_end];
        const int64_t in_b = b->rank < from_end ? 1 : b->shape[b->rank - from_end];
        if (in_a != in_b && in_a != 1 && in_b != 1)
            return refuse_factors(ctx, a, b, "their batch axes do not broadcast");
        shape->sizes[shape->rank - from_end] = in_a == 1 ? in_b : in_a;
    }
    shape->sizes[shape->rank - 2] = rows_of(a);
    shape->sizes[shape->rank - 1] = columns_of(b);
    return DIOID_OK;
}

/* A backward pass has the upstream gradient as OUT. */
enum { A, B, OUT, WHERE, ARGUMENTS };

static dioid_status check_product(dioid_context *ctx, dioid_semiring semiring, argument *in,
                                  uint32_t flags, product *p) {
    if (!dioid_semiring_name(semiring))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "semiring is %d, which is unknown", semiring);
    if ((size_t)semiring >= sizeof drivers / sizeof *drivers)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "semiring is %s, not real, log, max or min",
                      dioid_semiring_name(semiring));
    TRY(dio_check_floats(ctx, &in[A], NULL));
    TRY(dio_check_floats(ctx, &in[B], &in[A]));
    extents shape;
    TRY(product_shape(ctx, in[A].tensor, in[B].tensor, &shape));
    dioid_tensor model = {.rank = shape.rank};
    for (int i = 0; i < shape.rank; i++)
        model.shape[i] = shape.sizes[i];
    TRY(dio_check_floats(ctx, &in[OUT], &in[A]));
    TRY(dio_check_shape(ctx, &in[OUT], &(argument){.tensor = &model}, NO_AXIS, NO_AXIS));
    if (in[WHERE].tensor) {
        if (semiring != DIOID_MAX && semiring != DIOID_MIN)
            return REFUSE(ctx, DIOID_ERROR_ARGUMENT,
                          "where is given, but the %s semiring has no winners",
                          dioid_semiring_name(semiring));
        TRY(dio_check_indices(ctx, &in[WHERE], columns_of(in[A].tensor)));
        TRY(dio_check_shape(ctx, &in[WHERE], &in[OUT], NO_AXIS, NO_AXIS));
    }
    const bool accumulate = flags & DIOID_ACCUMULATE;
    *p = (product){kernels_for(ctx, in[A].tensor->dtype),
                   in[A].tensor,
                   in[B].tensor,
                   in[OUT].tensor,
                   in[WHERE].tensor,
                   .accumulate = accumulate,
                   .smallest = semiring == DIOID_MIN,
                   .alpha = 1,
                   .beta = accumulate};
    return DIOID_OK;
}

dioid_status dioid_matmul_shape(dioid_context *ctx, const dioid_tensor *a, const dioid_tensor *b,
                                dioid_tensor *out) {
    ctx = dio_enter(ctx, __func__);
    extents shape;
    TRY(dio_check_descriptor(ctx, &(argument){"a", a}));
    TRY(dio_check_descriptor(ctx, &(argument){"b", b}));
    TRY(product_shape(ctx, a, b, &shape));
    return dio_dense_view(ctx, NULL, a->dtype, &shape, out);
}

dioid_status dioid_matmul(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                          const dioid_tensor *b, const dioid_tensor *out, const dioid_tensor *where,
                          uint32_t flags) {
    TRY(dio_begin(&ctx, __func__, flags, DIOID_ACCUMULATE));
    argument all[] = {{"a", a}, {"b", b}, {"out", out}, {"where", where}};
    product p;
    TRY(check_product(ctx, semiring, all, flags, &p));
    if (p.accumulate && where)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "where cannot be combined with DIOID_ACCUMULATE");
    TRY(dio_check_overlap(ctx, all + OUT, 2, all, 2, false));
    return all[OUT].count ? drivers[semiring].forward(ctx, &p) : DIOID_OK;
}

dioid_status dioid_gemm(dioid_context *ctx, double alpha, const dioid_tensor *a,
                        const dioid_tensor *b, double beta, const dioid_tensor *out,
                        uint32_t flags) {
    TRY(dio_begin(&ctx, __func__, flags, 0));
    argument all[ARGUMENTS] = {{"a", a}, {"b", b}, {"out", out}};
    product p;
    TRY(check_product(ctx, DIOID_REAL, all, flags, &p));
    TRY(dio_check_overlap(ctx, all + OUT, 1, all, 2, false));
    p.alpha = a->dtype == DIOID_F32 ? (float)alpha : alpha; /* it may round to 0 */
    p.beta = beta;
    return all[OUT].count ? dio_real_product(ctx, &p) : DIOID_OK;
}

dioid_status dioid_matmul_backward(dioid_context *ctx, dioid_semiring semiring,
                                   const dioid_tensor *a, const dioid_tensor *b,
                                   const dioid_tensor *where, const dioid_tensor *grad_out,
                                   const dioid_tensor *grad_a, const dioid_tensor *grad_b,
                                   uint32_t flags) {
    TRY(dio_begin(&ctx, __func__, flags, DIOID_ACCUMULATE));
    argument in[] = {{"a", a}, {"b", b}, {"grad_out", grad_out}, {"where", where}};
    argument gradients[] = {{"grad_a", grad_a}, {"grad_b", grad_b}};
    product p;
    TRY(check_product(ctx, semiring, in, flags, &p));
    for (int i = A; i <= B; i++) {
        if (!gradients[i].tensor)
            continue;
        TRY(dio_check_floats(ctx, &gradients[i], &in[i]));
        TRY(dio_check_shape(ctx, &gradients[i], &in[i], NO_AXIS, NO_AXIS));
    }
    TRY(dio_check_overlap(ctx, gradients, 2, in, ARGUMENTS, false));
    TRY(dio_check_index_range(ctx, &in[WHERE], columns_of(a)));

    p.grad_a = grad_a;
    p.grad_b = grad_b;
    if (in[OUT].count > 0)
        return gradients[A].count || gradients[B].count ? drivers[semiring].backward(ctx, &p)
                                                        : DIOID_OK;
    for (int i = A; i <= B; i++) {
        if (gradients[i].count > 0 && !p.accumulate)
            dio_clear(ctx, &gradients[i]);
    }
    return DIOID_OK;
}

const char *dioid_blis_configuration(void) { return dio_blis_configuration(); }
