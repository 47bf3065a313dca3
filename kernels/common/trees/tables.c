/* Bundles trees, lays out their tables, and moves their scores into those. */
#include "trees/tables.h"
#include "kernels/allotment.h"
#include "preconditions.h"

INLINE int lanes_for(unsigned use) {
    return use == FOR_MAXIMA ? LANES : sizeof(vec) / sizeof(double);
}

static int bundle_size(const sentence *items, int available, unsigned use) {
    assert(available >= 1 && available <= MOST_BUNDLED);
    int count = 0;
    while (count < least(available, lanes_for(use)) && items[count].length > 0)
        count++;
    return items->length < MOST_POSITIONS ? count : 0;
}

/* A bundle takes as long as if all its lanes had its longest sentence, and a treebank's batch has a
 * few that are far longer than the rest. A lane of n words costs about (n + 6)^3, and the chart
 * takes as long for them as 1.7 + 50 / n lanes, or longer with a trace, as timed with AVX-512 on
 * Ice Lake and Zen 5. */
static int64_t longest_bundled(const int64_t *lengths, unsigned use) {
    enum { SHORTEST_ALONE = 16 };
    double alone = 0, least_cost = INFINITY;
    int64_t longest = *lengths;
    for (int i = 0; i < KNOWN_LENGTHS; i++) {
        const double n = (double)lengths[i], lane = n > 0 ? (n + 6) * (n + 6) * (n + 6) : 0;
        if (alone + lane * lanes_for(use) < least_cost)
            least_cost = alone + lane * lanes_for(use), longest = lengths[i];
        if (n < SHORTEST_ALONE)
            break;
        alone += lane * (1.7 + 50 / n) * (use == FOR_MAXIMA ? 1.6 : 1);
    }
    return longest;
}

/* An odd number of cache lines spreads a column over the sets of the cache. */
static int64_t in_odd_lines(int64_t vectors) {
    return ((vectors + CACHE_LINE_VECTORS - 1) / CACHE_LINE_VECTORS | 1) * CACHE_LINE_VECTORS;
}

static int64_t side_for(int64_t positions) { return (positions + 1) & -2; }

static int64_t pitch_for(const span_grammar *g, int64_t side) {
    return in_odd_lines(side / 2 * tile_vectors(g));
}

size_t EXPORTED(lay_out_trees)(void *memory, const sentence *longest, unsigned uses);
size_t EXPORTED(lay_out_trees)(void *memory, const sentence *longest, unsigned uses) {
    assert(is_vector_aligned(memory));
    const int64_t side = side_for(least(longest->length + 1, MOST_POSITIONS));
    const int64_t cells = side * pitch_for(&EISNER, side),
                  scores = side * in_odd_lines(side) + LANES;
    allotment a = {memory, 0};
    span_tables *placed = take(&a, true, 1, sizeof *placed), m = {0};
    m.cells = take(&a, true, cells, sizeof(vec));
    m.gradients = take(&a, uses & FOR_MARGINALS, cells, sizeof(vec));
    m.means = take(&a, uses & FOR_MEANS, cells, sizeof(vec));
    m.tops = take(&a, true, side, sizeof(vec));
    m.squares[0] = take(&a, true, scores, sizeof(vec));
    m.squares[1] = take(&a, uses & FOR_MEANS, scores, sizeof(vec));
    if (placed)
        *placed = m;
    return a.used;
}

lane_planes EXPORTED(tree_planes)(const span_tables *m, const model_item *items, bool outputs) {
    const int64_t *strides = (outputs ? items->outputs : items->scores)->strides;
    lane_planes p = {.line_stride = strides[0], strides[1], m->count, m->holds_floats};
    const int64_t skipped = byte_offset(converts(&p), &p, 0, m->family == BINARY_SPANS);
    for (int lane = 0; lane < LANES; lane++) {
        const model_item *item = items + (lane < m->count ? lane : 0);
        p.data[lane] = (char *)(outputs ? item->outputs : item->scores)->data + skipped;
    }
    return p;
}

/* A short sentence's rows lie far apart in a padded batch, in no order that the CPU follows.
 * This function is inline, as gcc drops a call to a function that only prefetches. */
INLINE void prefetch_row(const span_tables *m, const lane_planes *p, int64_t row) {
    enum { LINE = CACHE_LINE_VECTORS * sizeof(vec) };
    const int64_t first = byte_offset(converts(p), p, row, first_column(m, row));
    const int64_t end = byte_offset(converts(p), p, row, m->positions);
    for (int64_t at = first; at < end + LINE - 1; at += LINE) {
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            prefetch((uintptr_t)p->data[lane] + (uintptr_t)at);
    }
}

/* Sets the entries of a row from the even `begin` on to -inf, in the lanes whose `ends` come before
 * them. Returns the largest that stays, and adds the lanes that have a NaN to `is_odd`. */
INLINE vec hide_padding(vec *row, int64_t begin, int64_t side, ivec ends, mask *is_odd) {
    const vec none = vec_splat(-REAL_INF);
    vec top = none;
    ivec left = ends - (lane_int)begin;
    for (int64_t j = begin; j < side; j += 2, left -= 2) {
        const vec even = vec_select(ivec_gt(left, ivec_splat(-1)), row[j], none);
        const vec odd = vec_select(ivec_gt(left, ivec_splat(0)), row[j + 1], none);
        top = vec_max(top, vec_max(row[j] = even, row[j + 1] = odd));
        *is_odd = mask_or(*is_odd, vec_either_nan(even, odd));
    }
    return top;
}

static unsigned copy_scores(const span_tables *shared, lane_planes *from) {
    enum { ROWS_AHEAD = 5 };
    const span_tables m = *shared; /* so that stores cannot force its fields to be reloaded */
    const bool has_root = m.family != BINARY_SPANS;
    const vec none = vec_splat(-REAL_INF);
    mask is_odd = mask_first(0);
    for (int64_t i = 0, live = m.count, fetched = 0; i < m.side; i++) {
        /* The rows that a sentence lacks need not come from memory. */
        for (; live > 1 && m.ends[live - 1] < i; live--)
            from->data[live - 1] = from->data[0];
        for (; fetched < least(i + ROWS_AHEAD, m.positions) && from->step == 1; fetched++)
            prefetch_row(&m, from, fetched);
        vec *row = m.scores + i * m.score_pitch;
        const bool is_used = i >= first_row(&m) && i < m.positions;
        const int64_t begin = first_column(&m, i);
        if (is_used)
            load_lanes(from, i, begin, m.positions, row);
        const mask is_live = has_position(&m, is_used ? i : m.positions);
        const vec own = has_root ? none : vec_select(is_live, row[i], none);
        row[has_root ? i : i & -2] = row[i] = none;
        const ivec ends = ivec_select(is_live, ivec_load(m.ends), ivec_splat(-1));
        const vec top = m.tops[i] = hide_padding(row, begin & -2, m.side, ends, &is_odd);
        is_odd = mask_or(is_odd, vec_not_le(vec_max(top, row[i] = own), vec_splat(HARMLESS_SCORE)));
    }
    return mask_bits(is_odd);
}

/* A long sentence's tables overflow L1, so they share their memory where they can. A weight
 * replaces its score, unless the entropy needs the score. Binary trees have a cell for each score,
 * so without an outside pass their weights lie in the cells, and their kept scores in the means. */
static void place_squares(span_tables *m) {
    assert(m->family != BINARY_SPANS || m->pitch == m->score_pitch);
    const bool in_cells = m->family == BINARY_SPANS && !m->gradients;
    m->weights = in_cells ? m->cells : m->squares[0];
    m->scores = !m->means ? m->weights : in_cells ? m->means : m->squares[1];
}

unsigned EXPORTED(load_trees)(span_tables *m, const model_item *items, int count,
                              bool holds_floats) {
    assert(count >= 1 && count <= LANES && items[count - 1].sentence.length > 0);
    m->family = items->grammar->spans;
    const span_grammar *g = grammar_of(m->family);
    m->count = count;
    m->holds_floats = holds_floats;
    for (int lane = 0; lane < LANES; lane++)
        m->ends[lane] = lane < count ? (lane_int)items[lane].sentence.length - !g->has_root : -1;
    m->positions = m->ends[0] + 1;
    m->side = side_for(m->positions);
    m->pitch = pitch_for(g, m->side);
    m->score_pitch = in_odd_lines(m->side);
    place_squares(m);
    lane_planes from = EXPORTED(tree_planes)(m, items, false);
    return copy_scores(m, &from);
}

static size_t lay_out(void *memory, const sentence *longest, int most_bundled, unsigned uses) {
    return (uses & FOR_WEIGHTS ? IN_FLOAT64(lay_out_trees)
                               : EXPORTED(lay_out_trees))(memory, longest, uses);
}

static unsigned inside(void *memory, const model_item *items, int count, expectation of,
                       totals *found) {
    return IN_FLOAT64(tree_inside)(memory, items, count, REAL_BITS == 32, of, found);
}

const shortcut_kernels EXPORTED(trees) = {
    .bundle_size = bundle_size,
    .longest_bundled = longest_bundled,
    .lay_out = lay_out,
    .inside = inside,
    .outside = IN_FLOAT64(tree_outside),
    .maximise = EXPORTED(tree_viterbi),
    .decode = EXPORTED(tree_decode),
    .needs_no_centring = true,
    .finds_entropies = REAL_BITS == 32,
};
