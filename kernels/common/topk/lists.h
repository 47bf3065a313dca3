/* Access to the lists of a merge_tile, for the merge and for the check of their order. */
#pragma once

#include "exported.h"
#include "topk/key.h"

INLINE const real *list_of(const merge_tile *t, int64_t line, int64_t list) {
    return (const real *)t->in.data + line * t->in.line_stride + list * t->list_stride;
}

/* The id of an entry, or 0 if the tile has no ids. */
INLINE int64_t id_at(const merge_tile *t, int64_t line, int64_t list, int64_t rank) {
    const plane p = t->ids.at;
    return p.data ? load_index(p.data, t->ids.wide,
                               line * p.line_stride + list * t->id_list_stride + rank * p.step)
                  : 0;
}

/* The key of an entry, or KEY_NONE if `rank` is past the end of the list or its id is -1. */
INLINE lane_int key_at(const merge_tile *t, int64_t line, int64_t list, int64_t rank) {
    if (UNLIKELY(rank >= t->length || id_at(t, line, list, rank) == -1))
        return KEY_NONE;
    return key_of(list_of(t, line, list) + rank * t->in.step, t->smallest);
}
