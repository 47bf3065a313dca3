/* Bundles chains, and moves their scores into a trellis and their marginals out of it. */
#include "chains/trellis.h"
#include "kernels/allotment.h"
#include "preconditions.h"
#include "structures/lanes.h"

/* Whether an item in each lane takes fewer cycles than ROWS, or the chart, would take for the same
 * items. `tokens` is their total length. */
static bool fills_lanes(int64_t tags, int64_t longest, int64_t tokens, unsigned use) {
    const int64_t vectors = in_whole_vectors(tags) / LANES;
    if (use == FOR_MAXIMA) /* an offset in the matrix has to fit in a lane */
        return tags <= INT16_MAX &&
               longest * (tags * (tags + 20) + 40) <
                   tokens * (tags <= LANES ? 4 * tags + 30 : vectors * (tags + 20) + 150);
    return tags <= MOST_COLUMN_TAGS &&
           longest * (tags * (tags + 20) + 40) < tokens * (vectors * (tags + 20) + 50);
}

static int bundle_size(const sentence *items, int available, unsigned use) {
    assert(available >= 1 && available <= MOST_BUNDLED);
    if (items->length < 2 || items->length > INT32_MAX || items->choices == 0)
        return 0;
    int count = 0;
    int64_t tokens = 0;
    for (; count < least(available, LANES) && items[count].length > 0; count++)
        tokens += items[count].length;
    if (count > 1 && fills_lanes(items->choices, items->length, tokens, use))
        return count;
    if (use == FOR_MAXIMA)
        return items->choices <= LANES;
    int rows = 0;
    while (rows < least(available, MOST_ROWS) && items[rows].length > 0)
        rows++;
    return rows;
}

form EXPORTED(form_for_weights)(const model_item *items, int count) {
    int64_t tokens = 0;
    for (int i = 0; i < count; i++)
        tokens += items[i].sentence.length;
    const sentence *first = &items->sentence;
    return count > 1 && count <= LANES &&
                   fills_lanes(first->choices, first->length, tokens, FOR_WEIGHTS)
               ? COLUMNS
               : ROWS;
}

static trellis_shape shape_for(form f, const sentence *longest, int count) {
    const int64_t span = f == ROWS ? in_whole_vectors(longest->choices) / LANES : longest->choices;
    /* The odd number of cache lines starts the tracks in different sets. */
    const int64_t lines = (longest->length * span / CACHE_LINE_VECTORS + 1) | 1;
    return (trellis_shape){f,    f == ROWS ? count : 1,     longest->choices, longest->length,
                           span, lines * CACHE_LINE_VECTORS};
}

static size_t lay_out(void *memory, const sentence *longest, int most_bundled, unsigned uses) {
    assert(is_vector_aligned(memory));
    const bool sums = uses & FOR_WEIGHTS, differentiates = uses & FOR_MARGINALS;
    const int64_t tags = longest->choices, panels = (tags + PANEL - 1) / PANEL;
    const bool has_columns = most_bundled > 1 && (!sums || tags <= MOST_COLUMN_TAGS);
    int64_t trellis = 0, token = 0;
    for (form f = ROWS; f <= (has_columns ? COLUMNS : ROWS); f++) {
        const trellis_shape s = shape_for(f, longest, (int)least(most_bundled, MOST_ROWS));
        trellis = trellis > s.tracks * s.track_stride ? trellis : s.tracks * s.track_stride;
        token = token > s.tracks * s.span ? token : s.tracks * s.span;
    }
    trellis += LANES; /* transpositions and register tiles read past the end */
    allotment a = {memory, 0};
    shortcut_memory *placed = take(&a, true, 1, sizeof *placed), m = {0};
    m.alphas = take(&a, true, trellis, sizeof(vec));
    m.masses = take(&a, differentiates, trellis, sizeof(vec));
    m.marginals = take(&a, differentiates, trellis, sizeof(vec));
    m.starts = take(&a, true, token + LANES, sizeof(vec));
    m.ends = take(&a, true, token + LANES, sizeof(vec));
    m.line = take(&a, true, token + LANES, sizeof(vec));
    m.matrix = reals(&a, true, panels * PANEL * tags);
    m.transposed = reals(&a, differentiates, panels * PANEL * tags);
    m.column_tops = reals(&a, sums, panels * PANEL);
    m.floors = reals(&a, sums, panels * PANEL);
    m.pair_sums =
        reals(&a, differentiates,
              has_columns ? (tags * tags + LANES) * LANES : tags * in_whole_vectors(tags));
    m.product_scratch = reals(&a, differentiates, (int64_t)PRODUCT_DEPTH * PANEL);
    if (placed)
        *placed = m;
    return a.used;
}

static void forget_matrices(void *memory) { ((shortcut_memory *)memory)->staged.valid = false; }

void EXPORTED(begin_bundle)(shortcut_memory *m, form f, const model_item *items, int count) {
    assert(count >= 1 && count <= (f == ROWS ? MOST_ROWS : LANES));
    m->shape = shape_for(f, &items->sentence, count);
    m->count = count;
    for (int i = 0; i < MOST_BUNDLED; i++)
        m->lengths[i] = i < count ? (lane_int)items[i].sentence.length : 0;
}

/* The items' planes of one of their `scores` or `outputs`. Lines that follow each other without
 * gaps become one. */
static lane_planes planes_of(const shortcut_memory *m, const model_item *items, bool outputs,
                             int tensor, int64_t *lines, int64_t *length) {
    const plane first = chain_plane(outputs ? items->outputs : items->scores, tensor);
    lane_planes p = {.line_stride = first.line_stride, first.step, m->count};
    for (int lane = 0; lane < LANES; lane++) {
        const model_item *item = items + (lane < m->count ? lane : 0);
        p.data[lane] = (outputs ? item->outputs : item->scores)[tensor].data;
    }
    *length = m->shape.tags;
    if (first.line_stride == *length * first.step)
        *length *= *lines, *lines = 1;
    return p;
}

/* What an item lacks, and all of an absent tensor, is 0. */
static void load_columns(const shortcut_memory *m, const model_item *items, int tensor, vec *to) {
    const int64_t tags = m->shape.tags, tokens = tensor == EMISSIONS ? m->shape.tokens : 1;
    int64_t lines = tokens, length;
    const lane_planes from = planes_of(m, items, false, tensor, &lines, &length);
    for (int64_t line = 0; line < lines && *from.data; line++)
        load_lanes(&from, line, 0, length, to + line * length);
    const ivec lengths = *from.data ? ivec_load(m->lengths) : ivec_splat(0);
    for (int64_t token = lengths[m->count - 1]; token < tokens; token++) {
        const mask is_live = ivec_gt(lengths, ivec_splat((lane_int)token));
        for (vec *v = to + token * tags; v < to + (token + 1) * tags; v++)
            *v = vec_keep(is_live, *v);
    }
}

void EXPORTED(add_columns)(const shortcut_memory *m, const model_item *items, int tensor,
                           int64_t first, int64_t lines, vec *from) {
    int64_t length;
    lane_planes to = planes_of(m, items, true, tensor, &lines, &length);
    for (int lane = 0; lane < LANES && *to.data; lane++)
        to.data[lane] += byte_offset(false, &to, first, 0);
    for (int64_t line = 0; line < lines && *to.data; line++)
        add_lanes(&to, line, 0, length, from + line * length);
}

static void load_rows(plane from, int64_t lines, int64_t tags, vec *to) {
    static const real zero = 0;
    from = from.data ? from : (plane){(real *)&zero};
    for (int64_t line = 0; line < lines; line++) {
        for (int64_t i = 0; i < tags; i += LANES)
            *to++ = load_strided((const real *)from.data + line * from.line_stride, from.step, tags,
                                 i, -REAL_INF);
    }
}

static void load_tensor(const shortcut_memory *m, const model_item *items, int tensor, vec *to) {
    const trellis_shape *s = &m->shape;
    const bool has_tokens = tensor == EMISSIONS;
    if (s->form == COLUMNS)
        load_columns(m, items, tensor, to);
    for (int i = 0; i < m->count && s->form == ROWS; i++)
        load_rows(chain_plane(items[i].scores, tensor), has_tokens ? m->lengths[i] : 1, s->tags,
                  to + i * (has_tokens ? s->track_stride : s->span));
}

void EXPORTED(load_chains)(shortcut_memory *m, const model_item *items) {
    load_tensor(m, items, EMISSIONS, m->alphas);
    load_tensor(m, items, START_SCORES, m->starts);
    load_tensor(m, items, END_SCORES, m->ends);
}

void EXPORTED(stage_transitions)(shortcut_memory *m, plane from) {
    const int64_t tags = m->shape.tags;
    mask is_harmless = mask_first(LANES);
    for (int64_t j = 0; j < tags; j += PANEL) {
        real *panel = m->matrix + j * tags;
        const int64_t width = least(tags - j, PANEL);
        if (from.data)
            EXPORTED(copy).copy(
                &(plane){panel, PANEL, 1},
                &(plane){(real *)from.data + j * from.step, from.line_stride, from.step}, tags,
                width);
        for (int64_t at = 0; at < tags * PANEL; at += LANES) {
            const mask is_tag = lanes_below(width, at % PANEL);
            const vec scores = from.data ? vec_keep(is_tag, vec_load(panel + at)) : vec_zero();
            is_harmless = still_harmless(is_harmless, scores);
            vec_store(panel + at, vec_select(is_tag, scores, vec_splat(-REAL_INF)));
        }
    }
    m->has_harmless_matrix = mask_all(is_harmless);
}

const shortcut_kernels EXPORTED(chains) = {
    .bundle_size = bundle_size,
    .lay_out = lay_out,
    .forget_matrices = forget_matrices,
    .inside = EXPORTED(chain_forward),
    .outside = EXPORTED(chain_backward),
    .maximise = EXPORTED(chain_viterbi),
    .decode = EXPORTED(chain_decode),
    .needs_no_centring = true,
};
