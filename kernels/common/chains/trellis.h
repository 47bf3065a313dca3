/* The memory of the chains' shortcut (see kernels/structures.h). A *trellis* has a number for each
 * token and tag of each item of a bundle, in one of two forms:
 *
 *     COLUMNS   an item in each lane and a vector for each tag, for few tags
 *     ROWS      tags in the lanes and a line for each item, for many tags or few items
 *
 * Either way a step of the whole bundle is one product with the matrix of transitions. A *track* is
 * the items that share vectors: all of them in COLUMNS, and one in ROWS. What is one number for
 * each item is one vector for each track.
 */
#pragma once

#include "exported.h"
#include "structures/scores.h"

/* A staged matrix is cut into panels of so many columns, each of which is contiguous. */
enum { PANEL = 4 * LANES };

/* With more tags, COLUMNS has no fewer operations than ROWS, and takes more of the cache. */
enum { MOST_COLUMN_TAGS = PANEL < 32 ? PANEL : 32 };

/* With so few tags, a step in COLUMNS mostly waits for the one before. Where there are registers
 * enough, loops over those are unrolled. */
enum { FEW_TAGS = VECTOR_REGISTERS > 16 ? 4 : 1 };

/* In the form ROWS, the items of a bundle are the rows of a register tile. */
enum { MOST_ROWS = 4 };

typedef struct trellis_shape {
    form form;
    int tracks;
    int64_t tags, tokens;
    int64_t span, track_stride; /* the vectors of a token, and those from a track to the next */
} trellis_shape;

typedef struct shortcut_memory {
    trellis_shape shape;
    int count;
    lane_int lengths[MOST_BUNDLED];   /* 0 past `count` */
    vec *alphas, *masses, *marginals; /* trellises; in COLUMNS, only a piece of the last is used */
    vec *starts, *ends, *line;        /* a token's vectors for each track */
    /* The transitions in panels: as scores for Viterbi, or else as plain weights, with each
     * column's largest exponent taken out. */
    real *matrix, *transposed, *column_tops;
    real *floors, highest_floor; /* each tag's least mass that underflow cannot have harmed */
    matrix_cache staged;
    bool has_harmless_matrix;
    real last_masses[MOST_BUNDLED]; /* the sum of the alphas of each item's last token */
    real *pair_sums;                /* for the transitions' marginals */
    real *product_scratch;
} shortcut_memory;

INLINE vec *token_at(const trellis_shape *s, vec *trellis, int track, int64_t token) {
    return trellis + track * s->track_stride + token * s->span;
}

INLINE int64_t panel_offset(int64_t tags, int64_t line, int64_t column) {
    const int64_t within = column & (PANEL - 1);
    return (column - within) * tags + line * PANEL + within;
}

/* The length of each lane's item. */
INLINE ivec lengths_of(form f, const shortcut_memory *m, int track) {
    return f == COLUMNS ? ivec_load(m->lengths) : ivec_splat(m->lengths[track]);
}

INLINE mask ends_at(form f, const shortcut_memory *m, int track, int64_t token) {
    return ivec_eq(lengths_of(f, m, track), ivec_splat((lane_int)token + 1));
}

/* A token's vector number `v`, from an array with a number for each tag. */
INLINE vec of_tags(form f, const real *numbers, int64_t v) {
    return f == ROWS ? vec_load(numbers + v * LANES) : vec_splat(numbers[v]);
}

/* These two finish a maximum or a sum over a token's vectors, which gives one for each item. */
INLINE vec max_of_tags(form f, vec v) { return f == ROWS ? vec_splat(vec_max_lanes(v)) : v; }
INLINE vec sum_of_tags(form f, vec v) { return f == ROWS ? vec_splat(vec_sum_lanes(v)) : v; }

/* The lanes of a track whose start and end scores are harmless. */
INLINE mask has_harmless_ends(const shortcut_memory *m, int track) {
    mask is_harmless = mask_first(LANES);
    for (int64_t v = track * m->shape.span; v < (track + 1) * m->shape.span; v++)
        is_harmless = still_harmless(still_harmless(is_harmless, m->starts[v]), m->ends[v]);
    return is_harmless;
}

/* Sums of a whole chain, which floats would round. */
typedef double lane_totals __attribute__((vector_size(LANES * sizeof(double))));

/* Sets m->shape and the lengths. */
void EXPORTED(begin_bundle)(shortcut_memory *m, form f, const model_item *items, int count);
form EXPORTED(form_for_weights)(const model_item *items, int count);

/* Copies the items' emissions to m->alphas, and their start and end scores to m->starts and
 * m->ends. Lanes past the last tag get -inf, and all other padding 0. */
void EXPORTED(load_chains)(shortcut_memory *m, const model_item *items);

/* Copies the transitions to m->matrix, and fills the last panel up with -inf. */
void EXPORTED(stage_transitions)(shortcut_memory *m, plane from);

/* In COLUMNS: adds `lines` of a vector for each tag to one of the items' outputs, from its line
 * `first` on, unless that output is absent. It overwrites them. */
void EXPORTED(add_columns)(const shortcut_memory *m, const model_item *items, int tensor,
                           int64_t first, int64_t lines, vec *from);

/* In COLUMNS, the backward pass hands its tokens on in *pieces* of so many, while they are in L1.
 */
INLINE int64_t piece_tokens(int64_t tags) {
    const int64_t fitting = least((8 << 10) / (int64_t)sizeof(vec) / tags, 64) & -(int64_t)LANES;
    return fitting ? fitting : LANES;
}

/* Takes the piece from the token `first` to `end`, whose marginals start m->marginals. */
void EXPORTED(take_piece)(const shortcut_memory *m, const model_item *items, int64_t first,
                          int64_t end);

/* After the backward pass: adds the remaining marginals of tags, which are weighted already, and
 * weights * those of the transitions, to the items' outputs. */
void EXPORTED(add_chain_marginals)(const shortcut_memory *m, const model_item *items,
                                   const double *weights);

unsigned EXPORTED(chain_forward)(void *memory, const model_item *items, int count, expectation of,
                                 totals *found);
void EXPORTED(chain_backward)(void *memory, const model_item *items, const double *weights);
unsigned EXPORTED(chain_viterbi)(void *memory, const model_item *items, int count, double *best,
                                 unsigned *moderate);
void EXPORTED(chain_decode)(void *memory, const index_plane *structures);

/* chain_viterbi() and chain_decode() for the form ROWS, once the scores are loaded. */
unsigned EXPORTED(row_viterbi)(const shortcut_memory *m, double *best);
void EXPORTED(decode_row)(const shortcut_memory *m, index_plane structure);

/* One of an item's tensors, with a line for each token or previous tag. */
INLINE plane chain_plane(const score_view *views, int tensor) {
    const int64_t *strides = views[tensor].strides + (tensor == TRANSITIONS);
    return tensor <= TRANSITIONS ? (plane){views[tensor].data, strides[0], strides[1]}
                                 : (plane){views[tensor].data, 0, strides[0]};
}
