#include "algebra/pair_checks.h"

#include "loop/indices.h"
#include "runtime/sizes.h"
#include "tensor/describe.h"
#include "tensor/overlap.h"

#include <inttypes.h>

static dioid_status refuse_shapes(dioid_context *ctx, const argument *all, const char *reason) {
    const dioid_tensor *a = all[A].tensor, *b = all[B].tensor;
    return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s and %s %s, but %s", all[A].name,
                  dio_list_text(a->shape, a->rank).text, all[B].name,
                  dio_list_text(b->shape, b->rank).text, reason);
}

dioid_status dio_check_k(dioid_context *ctx, const argument *a) {
    if (a->tensor->shape[0] > DIOID_MAX_K)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW, "%s has a k of %" PRId64 ", and the limit is %d",
                      a->name, a->tensor->shape[0], DIOID_MAX_K);
    return DIOID_OK;
}

/* What follows from the shapes of a and b. */
typedef struct outline {
    extents terms, result; /* the broadcast shape, without components; the result's, with them */
    int axis;
    int64_t length;
} outline;

static dioid_status outline_matrices(dioid_context *ctx, const argument *all, extents a, extents b,
                                     outline *o) {
    if (a.rank < 2 || b.rank < 2)
        return refuse_shapes(ctx, all, "each needs at least two axes for its matrices");
    o->length = a.sizes[a.rank - 1];
    if (o->length != b.sizes[b.rank - 2])
        return refuse_shapes(ctx, all, "their inner sizes differ");
    a.sizes[a.rank - 1] = b.sizes[b.rank - 2] = 1;
    if (!dio_broadcast(&a, &b, &o->result))
        return refuse_shapes(ctx, all, "their batch axes do not broadcast");
    const bool fits = o->result.rank < DIOID_MAX_RANK;
    o->axis = fits ? o->result.rank - 1 : NO_AXIS;
    o->terms = fits ? extents_with(o->result, o->axis, o->length) : o->result;
    return DIOID_OK;
}

static dioid_status outline_elements(dioid_context *ctx, const argument *all, extents a, extents b,
                                     const int32_t *axis, outline *o) {
    if (!dio_broadcast(&a, &b, &o->terms))
        return refuse_shapes(ctx, all, "they do not broadcast");
    o->axis = NO_AXIS;
    o->length = 1;
    o->result = o->terms;
    if (!axis)
        return DIOID_OK;
    const int first = all[A].tensor->rank - a.rank;
    TRY(dio_check_axis(ctx, &all[a.rank >= b.rank ? A : B], first, "axis", *axis, &o->axis));
    o->axis = o->terms.rank ? o->axis - first : NO_AXIS;
    o->result.rank = 0;
    for (int i = 0; i < o->terms.rank; i++)
        *(i == o->axis ? &o->length : &o->result.sizes[o->result.rank++]) = o->terms.sizes[i];
    return DIOID_OK;
}

static dioid_status outline_pair(dioid_context *ctx, dioid_semiring semiring, pairing how,
                                 const argument *all, int32_t axis, outline *o) {
    for (slot side = A; side <= B; side++) {
        TRY(dio_check_components(ctx, semiring, &all[side]));
        if (semiring == DIOID_KBEST)
            TRY(dio_check_k(ctx, &all[side]));
    }
    const int components = has_components(semiring) ? 0 : NO_AXIS;
    const extents a = shape_without(all[A].tensor, components),
                  b = shape_without(all[B].tensor, components);
    TRY(how == MATRICES ? outline_matrices(ctx, all, a, b, o)
                        : outline_elements(ctx, all, a, b, how == DOTTED ? &axis : NULL, o));
    if (has_components(semiring))
        o->result =
            extents_with(o->result, 0, max64(all[A].tensor->shape[0], all[B].tensor->shape[0]));
    return DIOID_OK;
}

dioid_status dio_pair_shape(dioid_context *ctx, dioid_semiring semiring, pairing how,
                            const dioid_tensor *a, const dioid_tensor *b, int32_t axis,
                            dioid_tensor *out) {
    argument all[] = {{"a", a}, {"b", b}};
    outline o;
    TRY(dio_check_descriptor(ctx, &all[A]));
    TRY(dio_check_descriptor(ctx, &all[B]));
    TRY(outline_pair(ctx, semiring, how, all, axis, &o));
    return dio_dense_view(ctx, NULL, a->dtype, &o.result, out);
}

/* Checks `where`, and sets `winners` to the number of terms that it may name. */
static dioid_status check_where(dioid_context *ctx, pair_call *c, int64_t length,
                                int64_t *winners) {
    const broadcast_op *op = &c->op;
    const int64_t a = op->of[A].components, b = op->of[B].components;
    argument *where = &c->arguments[WHERE];
    *winners = op->operation == PAIR_SUM ? a + b : saturating_mul(length, a * b);
    if (op->semiring == DIOID_KBEST && *winners == INT64_MAX)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW,
                      "%" PRId64 " positions of %" PRId64 " pairs are too many to number", length,
                      a * b);
    if (!where->tensor)
        return DIOID_OK;
    const semiring_traits *traits = dio_traits(op->semiring);
    if (op->operation == PAIR_PRODUCT ? op->semiring != DIOID_KBEST : !traits->selects)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT,
                      "where is given, but the %s semiring has no winners here", traits->name);
    TRY(dio_check_indices(ctx, where, *winners));
    return dio_check_shape(ctx, where, &c->arguments[RESULT], NO_AXIS, NO_AXIS);
}

/* The checks that both directions share: all but those of the gradients and of overlap. */
static dioid_status check_call(dioid_context *ctx, pair_call *c, dioid_semiring semiring,
                               pairing how, int32_t axis, uint32_t flags, int64_t *winners) {
    argument *all = c->arguments;
    outline o;
    TRY(dio_check_floats(ctx, &all[A], NULL));
    TRY(dio_check_floats(ctx, &all[B], &all[A]));
    TRY(outline_pair(ctx, semiring, how, all, axis, &o));
    TRY(dio_check_floats(ctx, &all[RESULT], &all[A]));
    if (semiring == DIOID_KBEST && all[RESULT].tensor->rank > 0) {
        TRY(dio_check_k(ctx, &all[RESULT]));
        o.result.sizes[0] = all[RESULT].tensor->shape[0];
    }
    TRY(dio_check_extents(ctx, &all[RESULT], &o.result));

    broadcast_op *op = &c->op;
    op->kernels = kernels_for(ctx, all[A].tensor->dtype);
    op->semiring = semiring;
    op->operation = how == ADDED ? PAIR_SUM : how == MULTIPLIED ? PAIR_PRODUCT : DOT;
    op->shape = o.terms;
    op->axis = o.axis;
    op->accumulate = flags & DIOID_ACCUMULATE;
    for (slot which = A; which < SLOTS; which++)
        dio_set_elements(&op->of[which], which <= RESULT ? all[which].tensor : NULL,
                         has_components(semiring));
    TRY(check_where(ctx, c, o.length, winners));
    dio_set_elements(&op->of[WHERE], all[WHERE].tensor, has_components(semiring));
    return DIOID_OK;
}

dioid_status dio_check_pair(dioid_context *ctx, pair_call *c, dioid_semiring semiring, pairing how,
                            int32_t axis, uint32_t flags, pair_tensors tensors) {
    static const char *const names[SLOTS] = {"a", "b", "out", "where"};
    for (slot which = A; which < SLOTS; which++)
        c->arguments[which] = (argument){names[which], tensors[which]};
    int64_t winners;
    TRY(check_call(ctx, c, semiring, how, axis, flags, &winners));
    if (c->op.accumulate && tensors[WHERE])
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "where cannot be combined with DIOID_ACCUMULATE");
    return dio_check_overlap(ctx, c->arguments + RESULT, 2, c->arguments, 2, how <= MULTIPLIED);
}

dioid_status dio_check_pair_backward(dioid_context *ctx, pair_call *c, dioid_semiring semiring,
                                     pairing how, int32_t axis, uint32_t flags,
                                     pair_tensors tensors) {
    static const char *const names[] = {"a", "b", "grad_out", "where", "grad_a", "grad_b"};
    argument *all = c->arguments;
    for (slot which = A; which < SLOTS; which++)
        all[which] = (argument){names[which], tensors[which]};
    for (int side = 0; side < 2; side++) {
        if (tensors[WHERE] && !tensors[A + side] && tensors[GRAD_A + side])
            all[A + side] = all[GRAD_A + side]; /* with `where`, only the input's shape is needed */
    }
    int64_t winners;
    TRY(check_call(ctx, c, semiring, how, axis, flags, &winners));
    argument inputs[] = {all[A], all[B], all[RESULT], all[WHERE]};
    for (int side = 0; side < 2; side++) {
        argument *gradient = &all[GRAD_A + side];
        inputs[side].tensor = tensors[side];
        if (!gradient->tensor)
            continue;
        TRY(dio_check_floats(ctx, gradient, &all[side]));
        TRY(dio_check_shape(ctx, gradient, &all[side], NO_AXIS, NO_AXIS));
        dio_set_elements(&c->op.of[GRAD_A + side], gradient->tensor, has_components(semiring));
    }
    TRY(dio_check_overlap(ctx, all + GRAD_A, 2, inputs, WHERE + 1, false));
    return dio_check_index_range(ctx, &all[WHERE], -1, winners);
}
