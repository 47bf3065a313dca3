/* A grammar of the chart (see kernels/structures.h), spelt out for the exact passes.
 *
 * Node 0 stands for all of row 0, and the other cells follow row by row, up to the goal. The slots
 * are a graph's arcs, and then for each row its cells' scores and its matrix. A matrix that the
 * steps share has slots only in the first of them. */
#include "runtime/sizes.h"
#include "structures/paths/paths.h"

/* The index has a row's first slot, and that of its matrix. In a graph, the first arc into each
 * state follows, and then whether some arc has each label. */
enum { FIRST_SLOT, MATRIX_SLOT, ROW_ENTRIES };

static int64_t *slots_of_row(const path_graph *g, int64_t row) {
    return g->index + ROW_ENTRIES * row;
}
static int64_t *first_arcs(const path_graph *g) { return slots_of_row(g, g->item->rows); }
static int64_t *used_labels(const path_graph *g) { return first_arcs(g) + g->sentence->states + 1; }

static bool follows_arcs(const model_item *item, const rule *r) {
    return r->form == STEP && item->grammar->follows_arcs;
}

static int64_t arcs_of(const model_item *item) {
    return item->grammar->follows_arcs ? item->sentence.entries : 0;
}

/* Returns the number of slots, and fills the rows' part of the `index` unless that is NULL. */
static int64_t number_slots(const model_item *item, int64_t *index) {
    int64_t next = 1 + arcs_of(item), matrix = 0;
    for (int64_t row = 0; row < item->rows; row++) {
        rule r;
        item->grammar->describe(&item->sentence, row, &r);
        const int64_t first = next;
        next += r.scores.by_lane ? r.count : 0;
        if (r.form != PAIRS && r.form != TOTAL && !(item->shares_matrix && matrix)) {
            matrix = next;
            next += follows_arcs(item, &r) ? item->sentence.choices : r.terms * r.count;
        }
        if (index) {
            index[ROW_ENTRIES * row + FIRST_SLOT] = first;
            index[ROW_ENTRIES * row + MATRIX_SLOT] = matrix;
        }
    }
    return next;
}

static path_size measure(const model_item *item) {
    const sentence *s = &item->sentence;
    const chart_size size = item->grammar->measure(s);
    return (path_size){size.rows > 1 ? (size.rows - 2) * size.width + 2 : 1,
                       number_slots(item, NULL), max64(size.width + 1, size.matrix_terms),
                       2 * size.nodes + 2, ROW_ENTRIES * size.rows + s->states + 1 + s->choices};
}

static void prepare(const path_graph *g) {
    const sentence *s = g->sentence;
    number_slots(g->item, g->index);
    memset(first_arcs(g), 0, (size_t)(s->states + 1 + s->choices) * sizeof *g->index);
    for (int64_t arc = 0; arc < arcs_of(g->item); arc++) {
        first_arcs(g)[arc_at(s, arc, ARC_TARGET) + 1]++;
        used_labels(g)[arc_at(s, arc, ARC_LABEL)] = true;
    }
    for (int64_t state = 0; state < s->states; state++)
        first_arcs(g)[state + 1] += first_arcs(g)[state];
}

static part part_of(strip scores, int64_t term, int64_t lane) {
    return advanced(advanced(scores.first, scores.by_term, term), scores.by_lane, lane);
}

static part locate(const path_graph *g, int64_t slot) {
    if (slot <= arcs_of(g->item))
        return (part){TRANSITIONS, {0, arc_at(g->sentence, slot - 1, ARC_POSITION)}};
    int64_t row = 0; /* the last that starts no later */
    for (int64_t end = g->item->rows; end - row > 1;) {
        const int64_t middle = (row + end) / 2;
        *(slots_of_row(g, middle)[FIRST_SLOT] <= slot ? &row : &end) = middle;
    }
    rule r;
    g->item->grammar->describe(g->sentence, row, &r);
    const int64_t own = slot - slots_of_row(g, row)[FIRST_SLOT],
                  entry = slot - slots_of_row(g, row)[MATRIX_SLOT];
    if (r.scores.by_lane && own < r.count)
        return own == 0 && r.forbids_first ? (part){PADDING} : part_of(r.scores, 0, own);
    if (follows_arcs(g->item, &r))
        return used_labels(g)[entry] ? part_of(r.matrix, 0, entry) : (part){PADDING};
    return entry % r.count == 0 && r.forbids_first
               ? (part){PADDING}
               : part_of(r.matrix, entry / r.count, entry % r.count);
}

static cell cell_of(const path_graph *g, int64_t node) {
    return (cell){1 + (node - 1) / g->item->width, (node - 1) % g->item->width};
}

static int64_t node_of(const path_graph *g, int64_t row, int64_t lane) {
    return row == 0 ? 0 : 1 + (row - 1) * g->item->width + lane;
}

static int64_t operand_of(const path_graph *g, const cell_sequence *o, int64_t lane, int64_t term) {
    return node_of(g, o->first.row + term * o->step.row,
                   o->first.lane + lane + term * o->step.lane);
}

static int64_t describe(const path_graph *g, int64_t node, path_term *terms) {
    const sentence *s = g->sentence;
    const cell at = cell_of(g, node);
    rule r;
    g->item->grammar->describe(s, at.row, &r);
    if (at.lane >= r.count || (at.lane == 0 && r.forbids_first))
        return 0;
    const int64_t *slots = slots_of_row(g, at.row), matrix = slots[MATRIX_SLOT];
    if (follows_arcs(g->item, &r)) {
        const int64_t *arcs = first_arcs(g) + at.lane;
        for (int64_t arc = arcs[0]; arc < arcs[1]; arc++)
            *terms++ = (path_term){node_of(g, r.a.first.row, arc_at(s, arc, ARC_SOURCE)), 1 + arc,
                                   .second_slot = matrix + arc_at(s, arc, ARC_LABEL)};
        return arcs[1] - arcs[0];
    }
    const int64_t own = r.scores.by_lane ? slots[FIRST_SLOT] + at.lane : 0;
    const bool has_b = r.form != STEP && r.form != CHOICE,
               has_matrix = r.form != PAIRS && r.form != TOTAL;
    terms[0] = (path_term){0, own};
    for (int64_t k = 0; k < r.terms; k++) {
        const int64_t a = has_b            ? operand_of(g, &r.a, at.lane, k)
                          : r.form == STEP ? node_of(g, r.a.first.row, k)
                                           : 0;
        terms[k] = (path_term){a, own, has_b ? operand_of(g, &r.b, at.lane, k) : 0,
                               has_matrix ? matrix + k * r.count + at.lane : 0};
    }
    return max64(r.terms, 1);
}

static void write_derivation(const path_graph *g, const path_step *path, int64_t count,
                             index_plane structure) {
    visit v = {g->sentence, .structure = structure};
    while (count-- > 0) {
        v.at = cell_of(g, path[count].node);
        v.term = path[count].choice;
        g->item->grammar->note(&v);
    }
}

const path_grammar dio_chart_paths = {measure, prepare, locate, describe, write_derivation};
