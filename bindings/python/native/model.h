/* A model from Python. PyTorch's operators have one tensor for all of its integers, the *layout*:
 *
 *     CTC                  [B, 2 + L]: each item's length, the blank, and the target
 *     a lattice            the topology
 *     a graph with frames  [B + A, 4] or [B, 1 + A, 4]: the topology, after a row for each length
 *     any other            the lengths, or NULL
 *
 * Saved exported programs hold these tensors, so they cannot change.
 *
 * A chain with just two scores has SuPar's `trans` as the second: [C + 1, C + 1], with the start
 * scores in its last row and the end scores in its last column. */
#pragma once

#include <dioid/model.h>

enum { MOST_SCORES = 4 }; /* the library refuses a model with more */

typedef struct unpacked_model {
    dioid_model model;
    dioid_tensor lengths, topology, scores[MOST_SCORES];
} unpacked_model;

/* Returns m->model. A layout of the wrong shape or type gives a model that the library refuses. */
const dioid_model *unpack_model(unpacked_model *m, dioid_structure kind, const dioid_tensor *scores,
                                int64_t count, const dioid_tensor *layout);
