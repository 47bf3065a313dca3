/* dioid_sort_arcs(): a counting sort by target, and for a lattice a depth-first search for the
 * order of the targets. All graphs are sorted in scratch first, since a later one may be refused.
 */
#include "loop/move.h"
#include "structures/types/topology.h"
#include "tensor/overlap.h"

#include <inttypes.h>

typedef struct sorted_arc {
    int32_t source, target, label, position; /* in the order of ARC_SOURCE and the rest */
} sorted_arc;

typedef struct arc_sort {
    dioid_context *ctx;
    argument inputs[3]; /* in that order too */
    int64_t states, room, graph;
    sorted_arc *by_target;
    int32_t *begins;          /* each state's first arc in by_target, and then the number of arcs */
    int32_t *cursors, *stack; /* for each state */
} arc_sort;

static int64_t given(const arc_sort *s, int column, int64_t arc) {
    const dioid_tensor *t = s->inputs[column].tensor;
    if (!t)
        return 0;
    const int64_t start = t->rank > 1 ? s->graph * t->strides[0] : 0;
    return load_index(t->data, t->dtype == DIOID_I64, start + arc * t->strides[t->rank - 1]);
}

static dioid_status count_arcs(const arc_sort *s) {
    memset(s->begins, 0, (size_t)(s->states + 1) * sizeof *s->begins);
    for (int64_t arc = 0; arc < s->room; arc++) {
        const int64_t source = given(s, ARC_SOURCE, arc), target = given(s, ARC_TARGET, arc);
        const int64_t label = given(s, ARC_LABEL, arc);
        if (source == -1 && target == -1)
            continue;
        if (fault_of(source, s->states) || fault_of(target, s->states))
            return REFUSE(s->ctx, DIOID_ERROR_INDEX,
                          "arc %" PRId64 " of graph %" PRId64 " goes from state %" PRId64
                          " to %" PRId64 ", but the states are 0 to %" PRId64,
                          arc, s->graph, source, target, s->states - 1);
        if (label < 0 || label > INT32_MAX)
            return REFUSE(s->ctx, DIOID_ERROR_INDEX,
                          "arc %" PRId64 " of graph %" PRId64 " has the label %" PRId64
                          ", which is not from 0 to 2^31 - 1",
                          arc, s->graph, label);
        s->begins[target + 1]++;
    }
    for (int64_t state = 0; state < s->states; state++)
        s->begins[state + 1] += s->cursors[state] = s->begins[state];
    return DIOID_OK;
}

static void group_by_target(const arc_sort *s, sorted_arc *to) {
    for (int64_t arc = 0; arc < s->room; arc++) {
        const int32_t target = (int32_t)given(s, ARC_TARGET, arc);
        if (target >= 0)
            to[s->cursors[target]++] =
                (sorted_arc){(int32_t)given(s, ARC_SOURCE, arc), target,
                             (int32_t)given(s, ARC_LABEL, arc), (int32_t)arc};
    }
}

/* The search goes against the arcs, and writes a state's arcs once it has done all their sources.
 * So states that are numbered in topological order keep it. A state's cursor is the next arc to
 * follow while the state is on the stack. */
static dioid_status order_topologically(const arc_sort *s, sorted_arc *to) {
    enum { UNSEEN = -1, DONE = -2 };
    memset(s->cursors, UNSEEN, (size_t)s->states * sizeof *s->cursors);
    for (int32_t root = 0; root < s->states; root++) {
        int64_t depth = s->cursors[root] == UNSEEN;
        for (s->stack[0] = root; depth > 0;) {
            const int32_t state = s->stack[depth - 1], end = s->begins[state + 1];
            int32_t arc = s->cursors[state] == UNSEEN ? s->begins[state] : s->cursors[state];
            while (arc < end && s->cursors[s->by_target[arc].source] == DONE)
                arc++;
            s->cursors[state] = arc < end ? arc : DONE;
            if (arc == end) {
                for (arc = s->begins[state], depth--; arc < end; arc++)
                    *to++ = s->by_target[arc];
            } else if (s->cursors[s->stack[depth++] = s->by_target[arc].source] != UNSEEN) {
                return REFUSE(s->ctx, DIOID_ERROR_INDEX,
                              "state %" PRId32 " of graph %" PRId64
                              " lies on a cycle, which a lattice may not have",
                              state, s->graph);
            }
        }
    }
    return DIOID_OK;
}

static dioid_status sort_graph(const arc_sort *s, sorted_arc *to) {
    TRY(count_arcs(s));
    const int32_t arcs = s->begins[s->states];
    memset(to + arcs, -1, (size_t)(s->room - arcs) * sizeof *to);
    const bool is_lattice = !s->inputs[ARC_LABEL].tensor;
    group_by_target(s, is_lattice ? s->by_target : to);
    return is_lattice ? order_topologically(s, to) : DIOID_OK;
}

static dioid_status check_arguments(arc_sort *s, argument *out) {
    for (argument *a = s->inputs; a < s->inputs + (s->inputs[ARC_LABEL].tensor ? 3 : 2); a++) {
        TRY(dio_check_indices(s->ctx, a, 0));
        TRY(dio_check_shape(s->ctx, a, s->inputs, NO_AXIS, NO_AXIS));
    }
    const dioid_tensor *first = s->inputs->tensor;
    if (first->rank != 1 && first->rank != 2)
        return REFUSE(s->ctx, DIOID_ERROR_SHAPE, "sources has shape %s, not [A] or [B, A]",
                      dio_list_text(first->shape, first->rank).text);
    s->room = first->shape[first->rank - 1];
    TRY(dio_check_graph_size(s->ctx, s->states, s->room));
    TRY(dio_check_indices(s->ctx, out, 0));
    if (out->tensor->dtype != DIOID_I32)
        return REFUSE(s->ctx, DIOID_ERROR_DTYPE, "topology is int64, not int32");
    const extents shape = extents_with(shape_without(first, NO_AXIS), first->rank, ARC_COLUMNS);
    TRY(dio_check_extents(s->ctx, out, &shape));
    return dio_check_overlap(s->ctx, out, 1, s->inputs, 3, false);
}

dioid_status dioid_sort_arcs(dioid_context *ctx, int64_t states, const dioid_tensor *sources,
                             const dioid_tensor *targets, const dioid_tensor *labels,
                             const dioid_tensor *topology, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    arc_sort s = {ctx, {{"sources", sources}, {"targets", targets}, {"labels", labels}}, states};
    argument out = {"topology", topology};
    TRY(check_arguments(&s, &out));
    const int64_t arcs = s.inputs->count;
    if (arcs == 0)
        return DIOID_OK;
    TRY(dio_reserve(ctx, (size_t)(arcs + s.room + states + 1), sizeof(sorted_arc)));
    sorted_arc *const sorted = (sorted_arc *)ctx->scratch;
    s.by_target = sorted + arcs;
    s.begins = (int32_t *)(s.by_target + s.room);
    s.cursors = s.begins + states + 1;
    s.stack = s.cursors + states;
    for (; s.graph < arcs / s.room; s.graph++)
        TRY(sort_graph(&s, sorted + s.graph * s.room));
    dioid_tensor from = *topology;
    from.data = sorted;
    for (int64_t axis = from.rank - 1, stride = 1; axis >= 0; stride *= from.shape[axis--])
        from.strides[axis] = stride;
    dio_move(ctx, (transfer){sizeof(int32_t)}, topology, &from);
    return DIOID_OK;
}
