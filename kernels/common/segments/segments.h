/* What the kernels for semi-Markov chains share. They follow the equations of
 * src/structures/types/semi_markov.c, with the lanes along the labels. */
#pragma once

#include "exported.h"
#include "structures/scores.h"

INLINE int64_t longest_in(const sentence *s) { return least(s->room, s->length); }

/* The offset of the segment of one `token`, and from a segment to the next longer with its end. */
typedef struct segment_offsets {
    int64_t first, step;
} segment_offsets;

INLINE segment_offsets segments_ending_at(const model_item *item, const score_view *v,
                                          int64_t token) {
    const int64_t *strides = v->strides;
    return item->grammar->has_segment_ends
               ? (segment_offsets){token * (strides[0] + strides[1]), -strides[0]}
               : (segment_offsets){token * strides[0], strides[1] - strides[0]};
}
