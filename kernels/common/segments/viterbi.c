/* The best segments of a semi-Markov chain. The sums are those of
 * src/structures/types/path_traces.c, in float64 too, so ties fall as they do among the k best: to
 * the shortest segment, and the first label. */
#include "preconditions.h"
#include "segments/segments.h"

#if REAL_BITS == 64
#include "kernels/ranking.h"
#include "structures/lanes.h"
#include "structures/matrix_vector.h"

typedef struct segment_maxima {
    int64_t pitch; /* of every line over the labels */
    real *matrix, *begun, *ended;
    int64_t *trace; /* the first token and the label of each segment, last first */
} segment_maxima;

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && uses & FOR_MAXIMA && k == 1);
    const sentence *s = &largest->sentence;
    allotment a = {memory, 0};
    segment_maxima *placed = take(&a, true, 1, sizeof *placed), m = {in_whole_vectors(s->choices)};
    m.matrix = reals(&a, true, s->choices * m.pitch);
    m.begun = reals(&a, true, s->length * m.pitch);
    m.ended = reals(&a, true, s->length * m.pitch);
    m.trace = take(&a, true, 2 * s->length, sizeof *m.trace);
    if (placed)
        *placed = m;
    return a.used;
}

static void maximise(void *memory, const model_item *given, int count, totals *best) {
    assert(count == 1);
    const segment_maxima m = *(segment_maxima *)memory;
    const model_item own = *given, *item = &own;
    const int64_t tokens = item->sentence.length, labels = item->sentence.choices;
    const score_view *segments = item->scores, *transitions = &item->scores[TRANSITIONS];
    checksum seen = {0};
    for (int64_t i = 0; i < labels && tokens > 0; i += LANES) {
        vec_store(m.begun + i, vec_zero());
        for (int64_t k = 0; k < labels && tokens > 1; k++) {
            const vec v =
                load_from_view(item, transitions, k * transitions->strides[1], 2, labels, i);
            add_to_checksum(&seen, v);
            vec_store(m.matrix + k * m.pitch + i, v);
        }
    }
    for (int64_t token = 0, row = 0; token < tokens; token++, row += m.pitch) {
        if (token > 0)
            product_with_matrix(true, m.ended + row - m.pitch, 1, m.matrix, m.pitch, labels, labels,
                                m.begun + row);
        const segment_offsets at = segments_ending_at(item, segments, token);
        for (int64_t i = 0; i < labels; i += LANES) {
            vec top = vec_splat(-REAL_INF);
            checksum of_token = {0};
            for (int64_t k = 0; k < least(item->sentence.room, token + 1); k++) {
                const vec v = load_from_view(item, segments, at.first + k * at.step, 2, labels, i);
                add_to_checksum(&of_token, v);
                top = vec_max(top, vec_load(m.begun + row - k * m.pitch + i) + v);
            }
            vec_store(m.ended + row + i, top);
            merge_checksums(&seen, of_token);
        }
    }
    real top = tokens ? -REAL_INF : 0;
    for (int64_t label = 0; label < labels && tokens > 0; label++)
        top = fmax(top, m.ended[(tokens - 1) * m.pitch + label]);
    *best = checked((totals){top}, seen);
}

/* The first label that ends at `token` and gives the `next` label its best, or without one,
 * `wanted`. */
static int64_t label_before(const segment_maxima *m, int64_t labels, int64_t token, int64_t next,
                            real wanted) {
    int64_t label = 0;
    while (label < labels - 1 && m->ended[token * m->pitch + label] +
                                         (next < 0 ? 0 : m->matrix[label * m->pitch + next]) !=
                                     wanted)
        label++;
    return label;
}

static int64_t first_token_of(const segment_maxima *m, const model_item *item, int64_t last,
                              int64_t label) {
    const segment_offsets at = segments_ending_at(item, item->scores, last);
    int64_t k = 0;
    while (k < least(item->sentence.room - 1, last) &&
           m->begun[(last - k) * m->pitch + label] + load_from_view(item, item->scores,
                                                                    at.first + k * at.step, 2,
                                                                    label + 1, label)[0] !=
               m->ended[last * m->pitch + label])
        k++;
    return last - k;
}

static int64_t rank(void *memory, const model_item *item, int member, double best, double offset,
                    int64_t k, series scores, index_plane structures, int64_t stride) {
    assert(isfinite(best) && k == 1);
    const segment_maxima *m = memory;
    const int64_t tokens = item->sentence.length;
    write_ranked(0, best + offset, item->holds_floats, scores, structures, stride);
    int64_t *next = m->trace;
    for (int64_t first = tokens, label = -1; first > 0 && structures.at.data; next += 2) {
        const real wanted = label < 0 ? best : m->begun[first * m->pitch + label];
        label = next[1] = label_before(m, item->sentence.choices, first - 1, label, wanted);
        first = next[0] = first_token_of(m, item, first - 1, label);
    }
    for (int64_t place = 0; next > m->trace; place++) {
        next -= 2;
        set_index(structures, place, 0, next[0]);
        set_index(structures, place, 1, (next > m->trace ? next[-2] : tokens) - 1);
        set_index(structures, place, 2, next[1]);
    }
    return 1;
}

const model_passes EXPORTED(segment_viterbi) = {
    .lay_out = lay_out, .maximise = maximise, .rank = rank, .in_float64 = true};
#endif
