#include "model.h"

#include "view.h"

#include <stdbool.h>
#include <stddef.h>

/* The entries `count` and later along `axis`. */
static dioid_tensor after(dioid_tensor t, int axis, int64_t count) {
    t.shape[axis] -= count;
    if (t.shape[0] > 0 && t.shape[axis] > 0 && t.data)
        t.data = (char *)t.data + count * t.strides[axis] * dioid_dtype_size(t.dtype);
    return t;
}

static void split_trans(unpacked_model *m, const dioid_tensor *scores) {
    const dioid_tensor trans = scores[1];
    if (trans.rank != 2 || trans.shape[0] == 0 || trans.shape[1] == 0 || !trans.data) {
        m->model.score_count = 0;
        return;
    }
    const int64_t rows = trans.shape[0] - 1, columns = trans.shape[1] - 1;
    const int64_t down = trans.strides[0], across = trans.strides[1];
    const int64_t size = dioid_dtype_size(trans.dtype);
    char *const data = trans.data;
    m->scores[0] = scores[0];
    m->scores[1] = (dioid_tensor){data, trans.dtype, 2, {rows, columns}, {down, across}};
    m->scores[2] = (dioid_tensor){data + rows * down * size, trans.dtype, 1, {columns}, {across}};
    m->scores[3] = (dioid_tensor){data + columns * across * size, trans.dtype, 1, {rows}, {down}};
    m->model.scores = m->scores, m->model.score_count = MOST_SCORES;
}

const dioid_model *unpack_model(unpacked_model *m, dioid_structure kind, const dioid_tensor *scores,
                                int64_t count, const dioid_tensor *layout) {
    m->model = (dioid_model){sizeof m->model, kind, scores, count};
    if (kind == DIOID_CHAIN && count == 2)
        split_trans(m, scores);
    if (kind != DIOID_CTC && kind != DIOID_FRAME_GRAPH) {
        *(kind == DIOID_LATTICE ? &m->model.topology : &m->model.lengths) = layout;
        return &m->model;
    }
    if (!layout || layout->rank < 2 || count < 1 || scores->rank < 1 ||
        (layout->dtype != DIOID_I32 && layout->dtype != DIOID_I64))
        return &m->model;
    const bool is_shared = kind == DIOID_FRAME_GRAPH && layout->rank == 2;
    const int64_t batch = is_shared ? scores->shape[0] : layout->shape[0];
    const int64_t skipped = is_shared ? batch : kind == DIOID_CTC ? 2 : 1;
    if (layout->shape[!is_shared] < skipped || layout->shape[layout->rank - 1] == 0)
        return &m->model;
    m->lengths = (dioid_tensor){layout->data, layout->dtype, 1, {batch}, {layout->strides[0]}};
    m->topology = after(*layout, !is_shared, skipped);
    m->model.lengths = &m->lengths;
    m->model.topology = &m->topology;
    const void *blank = kind == DIOID_CTC && batch > 0 ? after(*layout, 1, 1).data : NULL;
    if (blank)
        m->model.blank =
            layout->dtype == DIOID_I64 ? *(const int64_t *)blank : *(const int32_t *)blank;
    return &m->model;
}
