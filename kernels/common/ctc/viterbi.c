/* CTC's best path, exactly, in little memory.
 *
 * The forward pass keeps one row of scores in every K frames, a *checkpoint*. A path moves by at
 * most one pair a frame, so the trace computes each block of K frames again only in the cone of K
 * pairs that ends at its known state. For T frames and L labels, T L / K checkpointed pairs and K^2
 * in the cone are fewest at about K = (T L)^(1/3).
 *
 * Ties go to the state itself, then to the one before it, and at the end to the last label. */
#include "ctc/target.h"
#include "preconditions.h"

#if REAL_BITS == 64
#include "kernels/ranking.h"

#include <string.h>

/* The best scores of a frame's pairs. `labels` starts one vector early. */
typedef struct ctc_row {
    real *blanks, *labels;
} ctc_row;

typedef struct ctc_viterbi {
    ctc_target target;
    int64_t block;  /* K */
    real *lines[2]; /* a frame is read one turn early, so that no turn waits for its scores */
    real *current, *checkpoints, *cone;
} ctc_viterbi;

INLINE int64_t row_size(int64_t pairs) { return 2 * pairs + LANES; }

/* Row number `index` of an array whose rows have so many `pairs`, from the pair `first` on. */
INLINE ctc_row row_in(real *rows, int64_t pairs, int64_t index, int64_t first) {
    real *row = rows + index * row_size(pairs) - first;
    return (ctc_row){row, row + pairs + LANES};
}

INLINE int64_t cone_pairs(int64_t block) { return in_whole_vectors(block) + 2 * LANES; }

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && uses & FOR_MAXIMA && k == 1);
    const sentence *s = &largest->sentence;
    const int64_t pairs = pairs_for(2 * s->entries); /* see separate_repeats() */
    allotment a = {memory, 0};
    ctc_viterbi *placed = take(&a, true, 1, sizeof *placed),
                m = {allot_target(&a, s, pairs), LANES};
    while (m.block * m.block * m.block < s->length * pairs / 4)
        m.block += m.block / 4 + 1;
    for (int i = 0; i < 2; i++)
        m.lines[i] = reals(&a, true, pairs + HELD_CLASSES);
    m.current = reals(&a, true, row_size(pairs));
    m.checkpoints = reals(&a, true, (s->length / m.block + 1) * row_size(pairs));
    m.cone = reals(&a, true, m.block * row_size(cone_pairs(m.block)));
    if (placed)
        *placed = m;
    return a.used;
}

/* Puts the blank as a label between equal labels, after which every pair may be skipped into. That
 * gives some alignments several paths, which changes no maximum, and no tie between alignments. */
static void separate_repeats(ctc_target *t) {
    int64_t from = t->labels;
    for (int64_t j = 1; j < from; j++)
        t->labels += !t->may_skip[j];
    for (int64_t j = t->labels; j < pairs_for(t->labels); j++)
        t->places[j] = 0;
    for (int64_t to = t->labels; from < to;) {
        t->places[--to] = t->places[--from];
        if (!t->may_skip[from])
            t->places[--to] = 0;
    }
}

/* The vector at `labels` - 1, which lies across `below` and `own`. Where a vector is a whole cache
 * line, loading that would make the loop a third slower. */
INLINE vec labels_before(const real *labels, vec below, vec own) {
#ifdef HAS_WIDE_LOOKUP
    return vec_lookup((const real *)(vec[]){below, own}, ivec_iota() + (LANES - 1));
#else
    return vec_load(labels - 1);
#endif
}

/* Goes down the pairs, so that `to` may be `from`. */
INLINE void advance_by(class_table scores, const ctc_target *target, band b, ctc_row from,
                       ctc_row to) {
    const ctc_target t = *target;
    const vec of_blank = vec_splat(scores.line[0]);
    vec own = vec_load(from.labels + b.end - LANES);
    UNROLL_BY(LIGHT_UNROLLING)
    for (int64_t j = b.end - LANES; j >= b.begin; j -= LANES) {
        const vec below = vec_pinned(vec_load(from.labels + j - LANES));
        const vec entering =
            vec_max(vec_load(from.blanks + j), labels_before(from.labels + j, below, own));
        const vec label = vec_max(entering, own);
        own = below;
        vec_store(to.blanks + j, entering + of_blank);
        vec_store(to.labels + j, label + of_labels(&scores, &t, j));
    }
}

static void advance(const ctc_target *t, const real *line, band b, ctc_row from, ctc_row to) {
    if (can_hold_classes(t))
        advance_by(class_table_of(true, line), t, b, from, to);
    else
        advance_by(class_table_of(false, line), t, b, from, to);
}

static void maximise(void *memory, const model_item *item, int count, totals *best) {
    assert(count == 1);
    ctc_viterbi *m = memory;
    const ctc_target *t = &m->target;
    read_target(&m->target, &item->sentence);
    separate_repeats(&m->target);
    const int64_t pairs = pairs_for(t->labels), size = row_size(pairs);
    const ctc_row row = row_in(m->current, pairs, 0, 0);
    for (int64_t i = 0; i < size; i++)
        m->current[i] = i == 0 ? 0 : -REAL_INF;
    checksum seen = {0};
    if (t->frames > 0)
        read_frame(t, item, item->scores, 0, m->lines[0]);
    for (int64_t frame = 0, kept = 0; frame < t->frames; frame++) {
        const real *line = m->lines[frame % 2];
        if (frame == kept * m->block)
            memcpy(m->checkpoints + size * kept++, m->current, (size_t)size * sizeof(real));
        if (frame + 1 < t->frames)
            read_frame(t, item, item->scores, frame + 1, m->lines[(frame + 1) % 2]);
        for (int64_t i = 0; i < t->distinct; i += LANES)
            add_to_checksum(&seen, vec_load(line + i));
        advance(t, line, band_at(t, frame), row, row);
    }
    *best = checked((totals){fmax(row.blanks[t->labels], row.labels[t->labels - 1])}, seen);
}

/* A state is 2 j for the blank of pair j, and 2 j + 1 for its label. */
INLINE real score_of(ctc_row row, int64_t state) {
    return (state & 1 ? row.labels : row.blanks)[state >> 1];
}

INLINE int64_t best_before(ctc_row row, int64_t state) {
    const int64_t stepped = score_of(row, state - 1) > score_of(row, state) ? state - 1 : state;
    const bool may_skip = state & 1 && state > 1;
    return may_skip && score_of(row, state - 2) > score_of(row, stepped) ? state - 2 : stepped;
}

/* Writes the classes of the block whose last frame is in `state`, and returns the state before it.
 */
static int64_t trace_block(const ctc_viterbi *m, const model_item *item, int64_t number,
                           int64_t state, index_plane classes) {
    const ctc_target *t = &m->target;
    const int64_t start = number * m->block, frames = least(t->frames - start, m->block);
    const int64_t pair = state >> 1, first = band_between(pair - frames, pair).begin;
    const ctc_row checkpoint = row_in(m->checkpoints, pairs_for(t->labels), number, 0);
    ctc_row before = checkpoint;
    read_frame(t, item, item->scores, start, m->lines[0]);
    for (int64_t i = 0; i < frames - 1; i++) {
        const ctc_row row = row_in(m->cone, cone_pairs(m->block), i, first);
        const band b = band_between(pair - (frames - 1 - i), pair);
        read_frame(t, item, item->scores, start + i + 1, m->lines[(i + 1) % 2]);
        advance(t, m->lines[i % 2], b, before, row);
        row.labels[b.begin - 1] = -REAL_INF;
        before = row;
    }
    for (int64_t i = frames - 1; i >= 0; i--) {
        set_index(classes, start + i, 0, t->classes[state & 1 ? t->places[state >> 1] : 0]);
        state = best_before(i ? row_in(m->cone, cone_pairs(m->block), i - 1, first) : checkpoint,
                            state);
    }
    return state;
}

static int64_t rank(void *memory, const model_item *item, int member, double best, double offset,
                    int64_t k, series scores, index_plane structures, int64_t stride) {
    assert(isfinite(best) && k == 1);
    const ctc_viterbi *m = memory;
    const ctc_target *t = &m->target;
    write_ranked(0, best + offset, item->holds_floats, scores, structures, stride);
    const ctc_row last = row_in(m->current, pairs_for(t->labels), 0, 0);
    int64_t state = 2 * t->labels - (last.labels[t->labels - 1] == best);
    for (int64_t left = (t->frames + m->block - 1) / m->block; left > 0 && structures.at.data;
         left--)
        state = trace_block(m, item, left - 1, state, structures);
    return 1;
}

const model_passes EXPORTED(ctc_viterbi) = {
    .lay_out = lay_out, .maximise = maximise, .rank = rank, .in_float64 = true};
#endif
