/* Dependency trees whose arcs may cross. kernels/common/spanning has all their passes. */
#include "structures/query.h"
#include "structures/types/heads.h"
#include "structures/types/types.h"

static chart_size measure_square(const sentence *s) {
    const int64_t side = s->length + 1;
    return (chart_size){side, side, .nodes = side,
                        .work = saturating_mul(saturating_mul(side, side), side / 8 + 8)};
}

static bool spans_as_tree(const sentence *s, index_plane heads) {
    return dio_has_one_root_child(s, heads) && dio_reach_root(s, heads);
}

static const model_passes *spanning_passes(const model_query *q, const kernels *k) {
    return q->question == BEST ? k->spanning_best : k->spanning_sums;
}

static const shortcut_kernels *spanning_shortcut(const model_query *q, const kernels *k) {
    (void)q;
    return k->spanning_trees;
}

const structure_type dio_spanning_tree = {
    HEADS_WITH_ONE_ROOT,
    .tensors = 1,
    .shape_of = square_shape,
    .walk = dio_walk_heads,
    .is_well_formed = spans_as_tree,
    .passes = spanning_passes,
    .grammar = {measure_square, .has_one_root = true},
    .shortcut = spanning_shortcut,
};

const structure_type dio_spanning_forest = {
    HEADS_WITH_ANY_ROOTS,
    .tensors = 1,
    .shape_of = square_shape,
    .walk = dio_walk_heads,
    .is_well_formed = dio_reach_root,
    .passes = spanning_passes,
    .grammar = {measure_square},
    .shortcut = spanning_shortcut,
};
