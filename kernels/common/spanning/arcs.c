/* Moves a sentence's arcs between its tensors and rows of float64. */
#include "spanning/arcs.h"
#include "preconditions.h"

#if REAL_BITS == 64
checksum EXPORTED(load_arcs)(const model_item *item, const score_view *view, int64_t pitch,
                             real *rows) {
    assert(pitch >= pitch_for_words(item->sentence.length));
    const int64_t positions = item->sentence.length + 1;
    const score_view from = *view;
    checksum seen = {0};
    for (int64_t word = 1; word < positions; word++) {
        checksum own = {0};
        for (int64_t i = 0; i < positions; i += LANES) {
            const vec v = load_from_view(item, &from, word * from.strides[0], 1, positions, i);
            const mask is_arc = mask_and(lanes_below(positions, i), mask_not(is_lane(i, word)));
            add_to_checksum(&own, vec_keep(is_arc, v));
            vec_store(rows + word * pitch + i, vec_select(is_arc, v, vec_splat(-REAL_INF)));
        }
        merge_checksums(&seen, own);
    }
    return seen;
}

void EXPORTED(add_arcs)(const model_item *item, double weight, int64_t pitch, const real *rows) {
    const int64_t positions = item->sentence.length + 1;
    const score_view to = *item->outputs;
    const bool has_vectors = item->holds_floats && to.strides[1] == 1;
    for (int64_t word = 1; word < positions && to.data; word++) {
        const real *row = rows + word * pitch;
        int64_t head = 0;
        for (; has_vectors && head + LANES <= positions; head += LANES)
            add_to_stored(true, (char *)((float *)to.data + word * to.strides[0] + head), LANES,
                          vec_drop(is_lane(head, word), vec_load(row + head) * weight));
        for (; head < positions; head++) {
            if (head != word)
                add_to_output(item, 0, word, head, weight * row[head]);
        }
    }
}
#endif
