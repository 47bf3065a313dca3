#include "loop/loop_nest.h"

#include "runtime/sizes.h"

operand *dio_loops_add(loop_nest *p, const argument *a, int axis, int second_axis) {
    static int64_t nothing;
    const dioid_tensor *t = a->tensor;
    if (!t)
        return NULL;
    operand *o = &p->operands[p->count++];
    o->data = a->count ? t->data : (char *)&nothing;
    o->size = element_size(t->dtype);
    o->step = o->second_step = 0;
    int rank = 0;
    for (int i = 0; i < t->rank; i++) {
        /* The caller's strides may hold anything where they are never taken. */
        const int64_t stride = a->count && t->shape[i] > 1 ? t->strides[i] : 0;
        if (i == axis) {
            o->step = stride;
        } else if (i == second_axis) {
            o->second_step = stride;
        } else {
            p->shape[rank] = t->shape[i];
            o->strides[rank++] = stride;
        }
    }
    p->rank = rank;
    return o;
}

operand *dio_loops_add_next(loop_nest *p, const operand *previous) {
    operand *o = &p->operands[p->count++];
    *o = *previous;
    o->data += o->second_step * o->size;
    return o;
}

static void swap(int64_t *a, int64_t *b) {
    const int64_t kept = *a;
    *a = *b;
    *b = kept;
}

static void swap_axes(loop_nest *p, int a, int b) {
    swap(&p->shape[a], &p->shape[b]);
    for (operand *o = p->operands; o < p->operands + p->count; o++)
        swap(&o->strides[a], &o->strides[b]);
}

/* The key that axes are sorted by: the first operand's stride. A stride of 0 wraps around to the
 * largest key, so an axis that the operand is broadcast along goes outermost. */
static uint64_t depth(const loop_nest *p, int axis) {
    return (uint64_t)abs64(p->operands[0].strides[axis]) - 1;
}

static bool continues(const loop_nest *p, int inner, int outer) {
    for (const operand *o = p->operands; o < p->operands + p->count; o++) {
        if (!continues_axis(o->strides[outer], o->strides[inner], p->shape[inner]))
            return false;
    }
    return true;
}

static inline void merge_axes(loop_nest *p, bool keeps_order) {
    int sorted = 0;
    p->lines = 1;
    for (int i = 0; i < p->rank; i++) {
        if (p->shape[i] == 1)
            continue;
        p->lines *= p->shape[i];
        swap_axes(p, sorted, i);
        for (int j = sorted++; j > 0 && (keeps_order || depth(p, j) <= depth(p, j - 1)); j--)
            swap_axes(p, j, j - 1);
    }
    p->rank = 1;
    for (int i = 1; i < sorted; i++) {
        if (continues(p, p->rank - 1, i))
            p->shape[p->rank - 1] *= p->shape[i];
        else
            swap_axes(p, p->rank++, i);
    }
    if (sorted == 0) {
        p->shape[0] = 1;
        for (int i = 0; i < p->count; i++)
            p->operands[i].strides[0] = 0;
    }
    p->tile_axis = 0;
}

void dio_loops_simplify(loop_nest *p) { merge_axes(p, false); }
void dio_loops_merge_in_order(loop_nest *p) { merge_axes(p, true); }

void dio_loops_choose_axis(loop_nest *p, int64_t enough) {
    for (int i = 1; i < p->rank && p->shape[p->tile_axis] < enough; i++) {
        if (p->shape[i] > p->shape[p->tile_axis])
            p->tile_axis = i;
    }
}

void dio_loops_cut(loop_nest *p, int64_t tile_lines) {
    p->tile_lines = tile_lines;
    p->tiles = 1;
    for (int i = 0; i < p->rank; i++)
        p->tiles *= i == p->tile_axis ? ceil_div(p->shape[i], tile_lines) : p->shape[i];
}

void dio_loops_locate(const loop_nest *p, int64_t number, tile_origin *at) {
    for (int i = 0; i < p->rank - 1; i++) {
        const int64_t count =
            i == p->tile_axis ? ceil_div(p->shape[i], p->tile_lines) : p->shape[i];
        at->index[i] = number % count;
        number /= count;
    }
    at->index[p->rank - 1] = number;
    at->index[p->tile_axis] *= p->tile_lines;
    at->lines = min64(p->tile_lines, p->shape[p->tile_axis] - at->index[p->tile_axis]);
}
