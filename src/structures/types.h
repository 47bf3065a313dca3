/* The structures. Each has the file of its name, and the forests that of the trees. */
#pragma once

#include "structures/structure.h"

extern const structure_type dio_chain, dio_binary_tree, dio_dependency_tree, dio_dependency_forest,
    dio_ctc, dio_lattice, dio_frame_graph;
