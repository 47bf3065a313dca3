#include "core/overlap.h"

#include "core/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool has_elements(const argument *a) { return a->tensor && a->count > 0; }

static uint64_t span_in_elements(const argument *a) {
    return ((a->high - a->low) >> __builtin_ctz((unsigned)element_size(a->tensor->dtype))) + 1;
}

static bool overlaps_itself(const argument *a) {
    const dioid_tensor *t = a->tensor;
    if ((uint64_t)a->count > span_in_elements(a))
        return true;
    for (int i = 0; i < t->rank; i++) {
        if (t->shape[i] == 1)
            continue;
        const int64_t stride = abs64(t->strides[i]);
        if (stride == 0)
            return true;
        /* One step along j lands on an element that steps along i reach too. */
        for (int j = 0; j < t->rank; j++) {
            const int64_t other = j != i && t->shape[j] > 1 ? abs64(t->strides[j]) : INT64_MAX;
            if (other <= stride * (t->shape[i] - 1) && other % stride == 0)
                return true;
        }
    }
    return false;
}

/* Steps toward the address along the longest strides first. That finds it in any nested layout. */
static bool contains(const argument *a, uintptr_t address) {
    const dioid_tensor *t = a->tensor;
    const uintptr_t size = (uintptr_t)element_size(t->dtype);
    if (address < a->low || address >= a->high + size)
        return false;
    int64_t rest = (int64_t)((address - a->low) / size);
    for (unsigned used = 0; rest > 0;) {
        int longest = -1;
        for (int i = 0; i < t->rank; i++) {
            if (!(used >> i & 1) && t->shape[i] > 1 && t->strides[i] != 0 &&
                (longest < 0 || abs64(t->strides[i]) > abs64(t->strides[longest])))
                longest = i;
        }
        if (longest < 0)
            return false;
        const int64_t stride = abs64(t->strides[longest]);
        rest -= min64(rest / stride, t->shape[longest] - 1) * stride;
        used |= 1U << longest;
    }
    return true;
}

static bool share_elements(const argument *a, const argument *b) {
    if (a->low > b->high + sizeof(int64_t) || b->low > a->high + sizeof(int64_t))
        return false;
    return contains(a, b->low) || contains(a, b->high) || contains(b, a->low) ||
           contains(b, a->high);
}

static bool same_view(const dioid_tensor *a, const dioid_tensor *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->shape[i] == b->shape[i] && (a->shape[i] == 1 || a->strides[i] == b->strides[i]);
    return same;
}

static dioid_status refuse_pair(dioid_context *ctx, const argument *a, const argument *b) {
    return REFUSE(ctx, DIOID_ERROR_OVERLAP, "%s at %p shares elements with %s at %p", a->name,
                  a->tensor->data, b->name, b->tensor->data);
}

dioid_status dio_check_overlap(dioid_context *ctx, const argument *outputs, int output_count,
                               const argument *inputs, int input_count, bool in_place) {
    for (const argument *out = outputs; out < outputs + output_count; out++) {
        if (!has_elements(out))
            continue;
        const dioid_tensor *t = out->tensor;
        if (out->count > 1 && overlaps_itself(out))
            return REFUSE(ctx, DIOID_ERROR_OVERLAP,
                          "%s overlaps itself, with shape %s and strides %s", out->name,
                          dio_list_text(t->shape, t->rank).text,
                          dio_list_text(t->strides, t->rank).text);
        for (const argument *other = outputs; other < out; other++) {
            if (has_elements(other) && share_elements(out, other))
                return refuse_pair(ctx, out, other);
        }
        for (int i = 0; i < input_count; i++) {
            const argument *in = &inputs[i];
            if (has_elements(in) && share_elements(out, in) &&
                !(in_place && same_view(t, in->tensor)))
                return refuse_pair(ctx, out, in);
        }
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
    enum { NEIGHBOURS = 8 };
    if (array.count < 0 || (array.count > 0 && !array.tensors))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "%s is %s, and count is %" PRId64, array.name,
                      array.tensors ? "given" : "NULL", array.count);
    argument recent[NEIGHBOURS];
    for (int64_t i = 0; i < array.count; i++) {
        argument a = {array.name, &array.tensors[i]};
        dioid_status status = dio_check_elements(ctx, &a, like);
        if (status == DIOID_OK && outputs)
            status = dio_check_overlap(ctx, &a, 1, recent, (int)min64(i, NEIGHBOURS), false);
        for (int j = 0; status == DIOID_OK && j < other_count; j++) {
            if (has_elements(&a) && has_elements(&others[j]) && share_elements(&a, &others[j]))
                status = refuse_pair(ctx, &a, &others[j]);
        }
        TRY(dio_for_member(ctx, status, array.name, i));
        recent[i % NEIGHBOURS] = a;
    }
    return DIOID_OK;
}
