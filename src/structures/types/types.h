/* The structures. Each has the file of its name, or shares that of the one before it. */
#pragma once

#include "structures/structure.h"

extern const structure_type dio_chain, dio_binary_tree, dio_dependency_tree, dio_dependency_forest,
    dio_ctc, dio_lattice, dio_frame_graph, dio_spanning_tree, dio_spanning_forest, dio_sibling_tree,
    dio_sibling_forest, dio_semi_markov, dio_semi_markov_by_length;
