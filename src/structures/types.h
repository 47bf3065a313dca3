/* The structures, each of which is defined in a file of its own. */
#pragma once

#include "structures/structure.h"

extern const structure_type dio_chain, dio_binary_tree, dio_dependency_tree, dio_dependency_forest;
