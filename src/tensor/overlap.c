#include "tensor/overlap.h"

#include "runtime/sizes.h"
#include "tensor/intersection.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool has_elements(const argument *a) { return a->tensor && a->count > 0; }

static bool same_view(const dioid_tensor *a, const dioid_tensor *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->shape[i] == b->shape[i] && (a->shape[i] == 1 || a->strides[i] == b->strides[i]);
    return same;
}

static __attribute__((noinline)) dioid_status check_meeting(dioid_context *ctx, const argument *a,
                                                            const argument *b) {
    int64_t budget = search_budget(saturating_add(a->count, b->count));
    const sharing found = dio_search_shared(a, b, &budget);
    if (found == DISJOINT)
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_OVERLAP, "%s at %p %s %s at %p", a->name, a->tensor->data,
                  sharing_text(found), b->name, b->tensor->data);
}

/* `a` must not be empty. With `may_be_same`, `b` may be exactly the same view. */
static inline dioid_status check_apart(dioid_context *ctx, const argument *a, const argument *b,
                                       bool may_be_same) {
    if (!has_elements(b) || !spans_meet(a, b) || (may_be_same && same_view(a->tensor, b->tensor)))
        return DIOID_OK;
    return check_meeting(ctx, a, b);
}

static dioid_status check_distinct_elements(dioid_context *ctx, const argument *out) {
    const dioid_tensor *t = out->tensor;
    int64_t budget = search_budget(out->count);
    const sharing found = dio_search_repeated(out, &budget);
    if (found == DISJOINT)
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_OVERLAP, "%s %s itself, with shape %s and strides %s", out->name,
                  found == SHARED ? "overlaps"
                                  : "is too intricate to prove that it does not overlap",
                  dio_list_text(t->shape, t->rank).text, dio_list_text(t->strides, t->rank).text);
}

dioid_status dio_check_overlap(dioid_context *ctx, const argument *outputs, int output_count,
                               const argument *inputs, int input_count, bool in_place) {
    for (const argument *out = outputs; out < outputs + output_count; out++) {
        if (!has_elements(out))
            continue;
        if (out->count > 1)
            TRY(check_distinct_elements(ctx, out));
        for (const argument *other = outputs; other < out; other++)
            TRY(check_apart(ctx, out, other, false));
        for (int i = 0; i < input_count; i++)
            TRY(check_apart(ctx, out, &inputs[i], in_place));
    }
    return DIOID_OK;
}

dioid_status dio_for_member(dioid_context *ctx, dioid_status status, const char *name,
                            int64_t index) {
    if (status != DIOID_OK) {
        const size_t used = strlen(ctx->message);
        (void)snprintf(ctx->message + used, MESSAGE_SIZE - used, ", at %s[%" PRId64 "]", name,
                       index);
    }
    return status;
}

dioid_status dio_check_array(dioid_context *ctx, tensor_array array, bool outputs,
                             const argument *like, const argument *others, int other_count) {
    if (array.count < 0 || (array.count > 0 && !array.tensors))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "%s is %s, and count is %" PRId64, array.name,
                      array.tensors ? "given" : "NULL", array.count);
    uintptr_t end = 0;
    bool ascending = true;
    for (int64_t i = 0; i < array.count; i++) {
        argument a = {array.name, &array.tensors[i]};
        dioid_status status = dio_check_elements(ctx, &a, like);
        if (status == DIOID_OK && outputs)
            status = dio_check_overlap(ctx, &a, 1, NULL, 0, false);
        for (int j = 0; status == DIOID_OK && a.count > 0 && j < other_count; j++)
            status = check_apart(ctx, &a, &others[j], false);
        TRY(dio_for_member(ctx, status, array.name, i));
        if (a.count > 0) {
            ascending &= a.low >= end;
            end = end_of(&a);
        }
    }
    return outputs && !ascending ? dio_check_members_apart(ctx, array) : DIOID_OK;
}
