/* The structures, which chain.c, binary_tree.c and dependency_tree.c define. */
#pragma once

#include "structures/structure.h"

extern const structure_type dio_chain, dio_binary_tree, dio_dependency_tree, dio_dependency_forest;
