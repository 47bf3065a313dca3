/* The best paths, by kernels/ranking.h, and random ones. */
#include "structures/paths/paths.h"

void dio_path_maximise(void *memory, const model_item *items, int count, totals *best) {
    (void)count;
    path_memory *m = memory;
    const path_logs *logs = &m->best;
    *best = dio_begin_path_pass(m, items, items->scores, &m->best);
    if (best->log_partition != 0)
        return;
    for (int64_t node = 1; node < m->size.nodes; node++) {
        const int64_t terms = m->grammar->describe(&m->graph, node, m->terms);
        dio_set_node(m, logs, node, dio_add_up_terms(m, logs, terms), 0);
    }
    best->log_partition = limb_value(logs_at(logs, logs->nodes, m->size.nodes - 1), logs->limbs);
}

/* Leaves a node's terms in m->terms, and returns the one that it takes as choice number `position`.
 */
typedef int64_t chooser(path_memory *m, uint64_t seed, int64_t node, int64_t position);

static void trace(path_memory *m, chooser *choose, uint64_t seed, index_plane structure) {
    path_step *const end = m->path + m->size.longest, *first = end;
    int64_t *waiting = m->waiting;
    for (int64_t node = m->size.nodes - 1; node > 0;) {
        const int64_t choice = choose(m, seed, node, end - first);
        *--first = (path_step){node, choice, m->terms[choice]};
        if (first->term.second_from)
            *waiting++ = first->term.second_from;
        node = first->term.from;
        if (node == 0 && waiting > m->waiting)
            node = *--waiting;
    }
    if (structure.at.data)
        m->grammar->write(&m->graph, first, end - first, structure);
}

/* The term above -inf that ranks next after `term`, or else -1. Ties go by index. */
static int64_t next_best(const path_memory *m, int64_t count, int64_t term) {
    const path_logs *logs = &m->best;
    int64_t next = -1;
    for (int64_t i = 0; i < count; i++) {
        const double lead = lead_of(m, logs, i, term);
        if ((lead < 0 || (lead == 0 && i > term)) && *logs_at(logs, m->term_logs, i) > -INFINITY &&
            (next < 0 || lead_of(m, logs, i, next) > 0))
            next = i;
    }
    return next;
}

/* Changes the `score` of a path for taking the term `to` in place of `from`. */
static void swap_terms(const path_memory *m, double *score, int64_t from, int64_t to) {
    const path_logs *logs = &m->best;
    for (int j = 0; j < logs->limbs; j++)
        score[j] += logs_at(logs, m->term_logs, to)[j] - logs_at(logs, m->term_logs, from)[j];
}

static int64_t choose_ranked(path_memory *m, uint64_t seed, int64_t node, int64_t position) {
    (void)seed;
    ranking *r = &m->ranking;
    const path_logs *logs = &m->best;
    const int64_t count = m->grammar->describe(&m->graph, node, m->terms);
    const int64_t best = dio_add_up_terms(m, logs, count);
    const int64_t term = deviates_at(r, position) ? take_deviation(r) : best;
    const int64_t next = branches_at(r, position) ? next_best(m, count, term) : -1;
    if (next >= 0) {
        double score[MOST_LIMBS];
        memcpy(score, m->total.limbs, (size_t)logs->limbs * sizeof *score);
        swap_terms(m, score, best, next);
        const double *goal = logs_at(logs, logs->nodes, m->size.nodes - 1);
        add_scored_candidate(r, limb_value(score, logs->limbs),
                             limb_difference(goal, score, logs->limbs), position, next);
    }
    swap_terms(m, m->total.limbs, best, term);
    return term;
}

int64_t dio_path_rank(void *memory, const model_item *item, int member, double best, double offset,
                      int64_t k, series scores, index_plane structures, int64_t stride) {
    (void)member;
    path_memory *m = memory;
    for (begin_ranking(&m->ranking, best, k, item->holds_floats); next_rank(&m->ranking);) {
        copy_goal(m, &m->best);
        trace(m, choose_ranked, 0, write_rank(&m->ranking, offset, scores, structures, stride));
    }
    return m->ranking.count;
}

static int64_t choose_at_random(path_memory *m, uint64_t seed, int64_t node, int64_t position) {
    const int64_t count = dio_share_out(m, node);
    return draw_in_proportion(m->shares, count, random_fraction(seed, position));
}

void dio_path_sample(void *memory, const model_item *item, int member, uint64_t seed,
                     index_plane structure) {
    (void)item, (void)member;
    trace(memory, choose_at_random, seed, structure);
}
