/* The kernels that move data. The float32 tables take elements of 1, 2 and 4 bytes, and the float64
 * tables those of 8. */
#pragma once

#include "kernels/kernels.h"

/* What happens to each element: a copy of its bits, or to += alpha * from. */
typedef struct transfer {
    int size;
    bool adds;
    double alpha;
} transfer;

enum { ROW_BATCH = 256 };

/* Rows of one length that lie anywhere. They are moved in their order. */
typedef struct row_list {
    int64_t count, length, to_step, from_step;
    char *to[ROW_BATCH];
    const char *from[ROW_BATCH];
} row_list;

/* Evenly spaced rows that are contiguous. The pitches are in bytes. */
typedef struct row_strip {
    char *to;
    const char *from;
    int64_t to_pitch, from_pitch;
} row_strip;

/* Strips of one width. Their rows from `begin` to `end` are moved a band of each in turn. */
typedef struct strip_list {
    const row_strip *strips;
    int64_t count, length, begin, end, band;
} strip_list;

/* For each row of one side, its row of the other. Negative ones are as in an indexed_tile. */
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
    const void *fill; /* for a gather that copies */
} indexed_tile;

/* Segments of one line, as the columns of a plane of scratch. */
typedef struct segment_tile {
    series line;
    int64_t room;          /* from the highest begin to the end of the line */
    const int64_t *begins; /* these two are 0 from `count` up to a whole vector */
    const int32_t *lengths;
    int64_t count, longest;
    plane columns; /* with room for whole vectors of lines and of positions */
} segment_tile;

typedef struct move_kernels {
    /* The planes do not overlap. */
    void (*plane)(const transfer *how, const plane *to, const plane *from, int64_t lines,
                  int64_t length);
    void (*rows)(const transfer *how, const row_list *rows);
    /* Both planes have the step 1. */
    void (*picked)(const transfer *how, const plane *to, const plane *from, int64_t lines,
                   int64_t length, const row_picks *picks);
    void (*strips)(const transfer *how, const strip_list *list);
} move_kernels;

typedef struct index_kernels {
    void (*gather)(const transfer *how, const indexed_tile *t);
    void (*scatter)(const transfer *how, const indexed_tile *t);
    /* Whether all of these integers, which are as wide as a real, are from `low` to `high`. */
    bool (*are_within)(series indices, int64_t count, int64_t low, int64_t high);
    /* The longest step between `count` + 1 such integers, the first not negative; or -1 if they
     * fall. */
    int64_t (*longest_step)(const void *offsets, int64_t count);
    void (*pack_segments)(const segment_tile *t, double padding);
    void (*add_to_segments)(const segment_tile *t);
} index_kernels;

/* A stretch of a mask, with entry i as bit i % 64 of word i / 64. The bits after it are 0. */
typedef struct bit_mask {
    uint64_t *words;
    int64_t length, count; /* of all entries, and of the true ones */
} bit_mask;

/* All arrays are contiguous. A list has exactly an element for each true entry. */
typedef struct mask_kernels {
    /* Sets the words and the count, from bytes or reals. */
    void (*read)(bit_mask *m, const void *mask, int size);
    void (*compress)(const bit_mask *m, void *list, const void *from, int size);
    /* From `start` on, as integers that are as wide as a real. */
    void (*positions)(const bit_mask *m, void *list, int64_t start);
    /* The false entries come from `rest`, which may be `to`, or NULL for 0. */
    void (*expand)(const bit_mask *m, void *to, const void *list, const void *rest, int size);
    void (*fill)(const bit_mask *m, void *to, const void *value, const void *rest, int size);
} mask_kernels;
