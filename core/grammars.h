/* The structures: each one's recurrence, and how it is written down. */
#pragma once

#include "kernels/models.h"

enum { EMISSIONS, TRANSITIONS, START, END };
enum { MOST_PARTS = 3, NO_STRUCTURE = -1, OUT_OF_RANGE = -2 };

typedef struct structure_kind {
    grammar grammar;
    /* A structure is [places], or [places, columns] if those are not 0. */
    int64_t (*places)(int64_t length);
    int columns;
    /* Finds the parts that a place stands for. Returns their number, or why there are none. The
     * places before it have passed. */
    int (*parts)(const sentence *s, index_plane structure, int64_t place, part *found);
} structure_kind;

extern const structure_kind dio_chain, dio_binary_tree, dio_labelled_tree, dio_dependency_tree,
    dio_dependency_forest;
