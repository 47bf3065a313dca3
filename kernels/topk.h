/* The kernels of top-k and of the merge of sorted lists. */
#pragma once

#include "kernels/kernels.h"

typedef struct topk_tile {
    plane in;
    int64_t lines, length, k; /* 1 <= k <= length <= INT32_MAX - 64 */
    bool smallest;
    plane values;
    index_plane indices;
} topk_tile;

enum { TOPK_COLUMNS_MAX_K = 16 };
typedef struct topk_kernels {
    size_t (*rows_scratch)(int64_t length, int64_t k);
    void (*rows)(const topk_tile *t, void *scratch);
    void (*columns)(const topk_tile *t);
} topk_kernels;

/* Each line is `lists` sorted lists, with the planes' step along a list. */
typedef struct merge_tile {
    plane in;
    index_plane ids;
    int64_t list_stride, id_list_stride;
    int64_t lines, lists, length, k; /* lists <= INT32_MAX */
    bool smallest;
    plane values;
    index_plane out_ids, where;
} merge_tile;

typedef struct disorder {
    int64_t list, rank;
    double before, value; /* at rank - 1, and the better one at rank */
} disorder;

typedef struct merge_kernels {
    bool (*find_disorder)(const merge_tile *t, disorder *found);
    size_t (*scratch)(int64_t lists);
    void (*merge)(const merge_tile *t, void *scratch);
} merge_kernels;
