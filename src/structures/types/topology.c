#include "structures/types/topology.h"

#include <inttypes.h>

/* Checks the topology of one item, whose `entries` it sets. It may raise `most_arcs_in`. */
typedef dioid_status item_check(dioid_context *ctx, int64_t item, sentence *s);

/* Takes a table with lines of `columns` entries, or of one without an axis if that is 0. */
static dioid_status take_table(dioid_context *ctx, argument *table, int columns, model_query *q) {
    TRY(dio_check_indices(ctx, table, 0));
    const dioid_tensor *t = table->tensor;
    const int least_rank = columns ? 2 : 1, axis = t->rank > least_rank;
    extents shape = {axis, {q->batch}};
    shape.sizes[shape.rank++] = q->full.room = t->rank > axis ? t->shape[axis] : 0;
    if (columns)
        shape.sizes[shape.rank++] = columns;
    TRY(dio_check_extents(ctx, table, &shape));
    if (table->count == 0)
        return DIOID_OK;
    q->full.topology = (index_plane){
        {t->data, q->full.room > 1 ? t->strides[axis] : 0, columns ? t->strides[axis + 1] : 0},
        t->dtype == DIOID_I64};
    q->topology_stride = axis && q->batch > 1 ? t->strides[0] * element_size(t->dtype) : 0;
    return DIOID_OK;
}

/* Leaves the most entries of any item in q->full. */
static dioid_status check_items(dioid_context *ctx, model_query *q, item_check *check) {
    for (int64_t item = 0; item < (q->topology_stride ? q->batch : q->batch > 0); item++) {
        sentence s = q->full;
        if (item > 0)
            s.topology.at.data = (char *)s.topology.at.data + item * q->topology_stride;
        TRY(check(ctx, item, &s));
        for (int64_t line = s.entries; line < s.room; line++) {
            if (index_at(s.topology, line, 0) != -1)
                return REFUSE(ctx, DIOID_ERROR_INDEX,
                              "topology has %" PRId64 " at place %" PRId64 " of item %" PRId64
                              ", after its padding has begun",
                              index_at(s.topology, line, 0), line, item);
        }
        q->full.entries = max64(q->full.entries, s.entries);
        q->full.most_arcs_in = s.most_arcs_in;
    }
    return DIOID_OK;
}

/* CTC */

static dioid_status check_target(dioid_context *ctx, int64_t item, sentence *s) {
    for (s->entries = 0; s->entries < s->room; s->entries++) {
        const int64_t label = index_at(s->topology, s->entries, 0);
        if (label == -1)
            break;
        if (label == s->blank || label < 0 || label >= s->choices)
            return REFUSE(ctx, DIOID_ERROR_INDEX,
                          "the target of item %" PRId64 " has %" PRId64 " at place %" PRId64
                          ", which is %s of the %" PRId64 " classes",
                          item, label, s->entries, label == s->blank ? "the blank" : "none",
                          s->choices);
    }
    return DIOID_OK;
}

dioid_status dio_read_targets(dioid_context *ctx, const dioid_model *model, argument *table,
                              model_query *q) {
    if (model->blank < 0 || model->blank >= q->full.choices)
        return REFUSE(ctx, DIOID_ERROR_INDEX,
                      "blank is %" PRId64 ", which is none of the %" PRId64 " classes",
                      model->blank, q->full.choices);
    q->full.blank = model->blank;
    TRY(take_table(ctx, table, 0, q));
    if (q->full.room > MOST_ARCS)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW,
                      "the targets have %" PRId64 " places, and may have %d at most", q->full.room,
                      MOST_ARCS);
    return check_items(ctx, q, check_target);
}

/* Graphs */

dioid_status dio_check_graph_size(dioid_context *ctx, int64_t states, int64_t arcs) {
    if (states >= 1 && states <= MOST_STATES && arcs <= MOST_ARCS)
        return DIOID_OK;
    return REFUSE(ctx, states < 1 ? DIOID_ERROR_ARGUMENT : DIOID_ERROR_OVERFLOW,
                  "the graph has %" PRId64 " states and %" PRId64
                  " arcs, but needs a state, and may have %d of each at most",
                  states, arcs, MOST_ARCS);
}

static __attribute__((cold)) dioid_status refuse_row(dioid_context *ctx, const sentence *s,
                                                     int64_t item, int64_t arc, bool is_in_range) {
    int64_t row[ARC_COLUMNS];
    for (int i = 0; i < ARC_COLUMNS; i++)
        row[i] = arc_at(s, arc, i);
    const list_text text = dio_list_text(row, ARC_COLUMNS);
    if (is_in_range)
        return REFUSE(ctx, DIOID_ERROR_INDEX,
                      "topology has %s in row %" PRId64 " of item %" PRId64
                      ", out of the order that dioid_sort_arcs gives this structure",
                      text.text, arc, item);
    return REFUSE(ctx, DIOID_ERROR_INDEX,
                  "arc %" PRId64 " of item %" PRId64 " goes from state %" PRId64 " to %" PRId64
                  " with the label %" PRId64 ", but there are %" PRId64 " arcs, %" PRId64
                  " states and %" PRId64 " labels",
                  row[ARC_POSITION], item, row[ARC_SOURCE], row[ARC_TARGET], row[ARC_LABEL],
                  s->room, s->states, s->choices);
}

/* A lattice's state is *closed* once an arc has left it, or the arcs into it have begun. */
static inline __attribute__((always_inline)) dioid_status
check_arcs(dioid_context *ctx, bool is_lattice, int64_t item, sentence *checked) {
    const sentence own = *checked, *s = &own;
    char *const is_closed = is_lattice ? memset(ctx->scratch, 0, (size_t)s->states) : NULL;
    int64_t arc = 0, last = -1, run = 0, longest = s->most_arcs_in;
    for (; arc < s->room && arc_at(s, arc, ARC_SOURCE) != -1; arc++) {
        const int64_t source = arc_at(s, arc, ARC_SOURCE), target = arc_at(s, arc, ARC_TARGET);
        if ((uint64_t)source >= (uint64_t)s->states || (uint64_t)target >= (uint64_t)s->states ||
            (uint64_t)arc_at(s, arc, ARC_POSITION) >= (uint64_t)s->room ||
            (uint64_t)arc_at(s, arc, ARC_LABEL) >= (uint64_t)s->choices)
            return refuse_row(ctx, checked, item, arc, false);
        const int goes_on = target == last; /* no branch: it would be mispredicted */
        if (is_lattice ? is_closed[target] > goes_on || source == target : target < last)
            return refuse_row(ctx, checked, item, arc, true);
        if (is_lattice)
            is_closed[source] = is_closed[target] = 1;
        run = is_lattice ? 0 : (run & -goes_on) + 1;
        longest = max64(longest, run);
        last = target;
    }
    checked->entries = arc;
    checked->most_arcs_in = longest;
    return DIOID_OK;
}

/* Most lattices have their states numbered in order, and no padding. That they pass then shows in
 * each row and the one before it, without a branch. A row is in range if neither it nor its
 * distance from the highest has a sign bit. */
static bool passes_in_order(const sentence *s) {
    enum { ROWS_AT_ONCE = 256 };
    typedef uint32_t row __attribute__((vector_size(ARC_COLUMNS * sizeof(uint32_t)), aligned(4)));
    const row *rows = s->topology.at.data;
    const row highest = {(uint32_t)s->states - 1, (uint32_t)s->states - 1, 0,
                         (uint32_t)s->room - 1};
    row signs = {0};
    uint32_t order = 0, last = 0;
    for (int64_t first = 0; first < s->room; first += ROWS_AT_ONCE) {
        const row *end = rows + min64(first + ROWS_AT_ONCE, s->room);
        const int64_t ahead = first + 2L * ROWS_AT_ONCE <= s->room ? ROWS_AT_ONCE : 0;
#pragma GCC unroll 4
        for (const row *r = rows + first; r < end; r++) {
            const uint32_t *own = (const uint32_t *)r;
            __builtin_prefetch(r + ahead);
            signs |= *r | (highest - *r);
            order |= (own[ARC_TARGET] - last) | (own[ARC_TARGET] - own[ARC_SOURCE] - 1);
            last = own[ARC_TARGET];
        }
        if ((signs[0] | signs[1] | signs[2] | signs[3] | order) >> 31)
            return false;
    }
    return true;
}

static dioid_status check_lattice(dioid_context *ctx, int64_t item, sentence *s) {
    const plane table = s->topology.at;
    if (table.line_stride != ARC_COLUMNS || table.step != 1 || !passes_in_order(s))
        return check_arcs(ctx, true, item, s);
    s->entries = s->room;
    return DIOID_OK;
}

static dioid_status check_frame_graph(dioid_context *ctx, int64_t item, sentence *s) {
    return check_arcs(ctx, false, item, s);
}

/* The number of states is that of the start scores, which are the model's tensor `starts`. */
static dioid_status take_graph(dioid_context *ctx, const dioid_model *model, argument *table,
                               int starts, model_query *q) {
    const dioid_tensor *start = starts < model->score_count ? &model->scores[starts] : NULL;
    if (!start || !start->dtype)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT,
                      "scores[%d] is absent, but a graph needs its start scores", starts);
    TRY(dio_check_descriptor(ctx, &(argument){"the start scores", start}));
    q->full.states = size_along(start, start->rank - 1);
    TRY(take_table(ctx, table, ARC_COLUMNS, q));
    if (table->tensor->dtype != DIOID_I32)
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "topology is int64, but a graph's is int32");
    return dio_check_graph_size(ctx, q->full.states, q->full.room);
}

dioid_status dio_read_lattice(dioid_context *ctx, const dioid_model *model, argument *table,
                              model_query *q) {
    if (model->lengths)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "lengths is given, but a lattice has none");
    TRY(take_graph(ctx, model, table, LATTICE_STARTS, q));
    TRY(dio_reserve(ctx, 1, (size_t)q->full.states));
    return check_items(ctx, q, check_lattice);
}

dioid_status dio_read_frame_graph(dioid_context *ctx, const dioid_model *model, argument *table,
                                  model_query *q) {
    TRY(take_graph(ctx, model, table, START_SCORES, q));
    return check_items(ctx, q, check_frame_graph);
}
