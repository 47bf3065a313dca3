/* The kernels that move data. The float32 tables take elements of 1, 2 and 4 bytes, and the float64
 * tables those of 8. */
#pragma once

#include "kernels/kernels.h"

/* What happens to each element of `size` bytes: a copy of its bits, or, if `adds`, to += alpha *
 * from on reals, or for the size 2 on 16-bit floats of that `format`. */
typedef struct transfer {
    int size;
    bool adds;
    double alpha;
    half_format format;
} transfer;

enum { ROW_BATCH = 256 };

/* `count` rows of `length` elements, at any addresses. Row i is moved before row i + 1, which
 * matters where two have the same target. */
typedef struct row_list {
    int64_t count, length, to_step, from_step;
    char *to[ROW_BATCH];
    const char *from[ROW_BATCH];
} row_list;

/* A *strip*: contiguous rows at equal distances, such as one part of a concatenation. The pitches
 * are those distances in bytes. */
typedef struct row_strip {
    char *to;
    const char *from;
    int64_t to_pitch, from_pitch;
} row_strip;

/* `count` strips whose rows all have `length` elements. The rows [begin, end) are moved, `band`
 * rows of each strip in turn, so that interleaved strips share their cache lines. */
typedef struct strip_list {
    const row_strip *strips;
    int64_t count, length, begin, end, band;
} strip_list;

/* Row i goes with row indices[i * step] of the source, or of the target if `scatters`. A negative
 * index has `wrap` added to it, and its row is skipped if it is still negative. */
typedef struct row_picks {
    const int32_t *indices;
    int64_t step, wrap;
    bool scatters;
    bool *any_none; /* is set if a row is skipped */
} row_picks;

/* Entry (line, i) of `dense` goes with entry (line, indices[line][i]) of `table`. A negative index
 * has `wrap` added to it, and means none if it is still negative. */
typedef struct indexed_tile {
    plane dense, table;
    index_plane indices;
    int64_t lines, length, wrap;
    const void *fill; /* the element that a copying gather writes for an index that means none */
} indexed_tile;

/* `count` segments of one line, and a plane of scratch that holds one segment in each lane:
 * position j of segment i is at columns.data[j * columns.step + i]. */
typedef struct segment_tile {
    series line;
    int64_t room; /* elements from the highest of `begins` to the end of `line` */
    /* `begins` and `lengths` are padded with zeros to a whole vector of segments. */
    const int64_t *begins;
    const int32_t *lengths;
    int64_t count, longest;
    plane columns; /* has room for `count` and `longest`, each rounded up to whole vectors */
} segment_tile;

typedef struct move_kernels {
    /* `to` and `from` do not overlap. */
    void (*plane)(const transfer *how, const plane *to, const plane *from, int64_t lines,
                  int64_t length);
    void (*rows)(const transfer *how, const row_list *rows);
    /* `to` and `from` have the step 1. */
    void (*picked)(const transfer *how, const plane *to, const plane *from, int64_t lines,
                   int64_t length, const row_picks *picks);
    void (*strips)(const transfer *how, const strip_list *list);
} move_kernels;

typedef struct index_kernels {
    void (*gather)(const transfer *how, const indexed_tile *t);
    void (*scatter)(const transfer *how, const indexed_tile *t);
    /* Whether low <= index <= high for all `indices`, which are integers as wide as a real. */
    bool (*are_within)(series indices, int64_t count, int64_t low, int64_t high);
    /* The largest offsets[i + 1] - offsets[i] for i < count, or -1 if any is negative. The offsets
     * are integers as wide as a real, and offsets[0] >= 0. */
    int64_t (*longest_step)(const void *offsets, int64_t count);
    /* Copies the segments to t->columns, and fills each up to t->longest with `padding`. */
    void (*pack_segments)(const segment_tile *t, double padding);
    /* Adds t->columns to the segments. */
    void (*add_to_segments)(const segment_tile *t);
} index_kernels;

/* A stretch of a mask, with entry i as bit i % 64 of word i / 64. The bits from `length` on are 0.
 */
typedef struct bit_mask {
    uint64_t *words;
    int64_t length, count; /* the number of entries, and of true entries */
} bit_mask;

/* All arrays are contiguous, with elements of `size` bytes. `list` has exactly one element for each
 * true entry of the mask. */
typedef struct mask_kernels {
    /* Sets m->words and m->count from m->length entries of `mask`, which are bytes, 16-bit floats
     * or reals. */
    void (*read)(bit_mask *m, const void *mask, int size);
    /* The same count for a mask of bytes, without the words. */
    int64_t (*count_bytes)(const uint8_t *mask, int64_t length);
    /* The number of bits that are set in `length` words. */
    int64_t (*count_bits)(const uint64_t *words, int64_t length);
    /* list = the elements of `from` at the true entries */
    void (*compress)(const bit_mask *m, void *list, const void *from, int size);
    /* list = `start` + the position of each true entry, as integers that are as wide as a real. */
    void (*positions)(const bit_mask *m, void *list, int64_t start);
    /* The true entries of `to` come from `list` in turn, or in fill() all from `value`. The false
     * entries come from `rest`, which may be `to`, or NULL for 0. */
    void (*expand)(const bit_mask *m, void *to, const void *list, const void *rest, int size);
    void (*fill)(const bit_mask *m, void *to, const void *value, const void *rest, int size);
} mask_kernels;
