/* The best paths, by kernels/ranking.h, and random ones. */
#include "structures/types/paths.h"

/* Leaves a node's terms in m->terms, and their best scores in m->shares. Returns their number. */
static int64_t score_terms(const path_memory *m, int64_t node) {
    const int64_t count = m->grammar->describe(&m->graph, node, m->terms);
    for (int64_t i = 0; i < count; i++)
        m->shares[i] = m->maxima[m->terms[i].from] + m->values[m->terms[i].slot];
    return count;
}

void dio_path_maximise(void *memory, const model_item *items, int count, double *best) {
    (void)count;
    path_memory *m = memory;
    dio_begin_path_pass(m, items);
    const double checksum = dio_load_slots(m, items, items->scores);
    m->maxima[0] = 0;
    for (int64_t node = 1; node < m->size.nodes; node++) {
        double top = -INFINITY;
        for (int64_t i = 0, terms = score_terms(m, node); i < terms; i++)
            top = m->shares[i] > top ? m->shares[i] : top;
        m->maxima[node] = top;
    }
    *best = checksum <= DBL_MAX ? m->maxima[m->size.nodes - 1] : checksum;
}

/* Leaves a node's terms in m->terms, and returns the one that it takes as choice number `position`.
 */
typedef int64_t chooser(path_memory *m, uint64_t seed, int64_t node, int64_t position);

static void trace(path_memory *m, chooser *choose, uint64_t seed, index_plane structure) {
    path_term *const end = m->path + m->size.longest, *first = end;
    for (int64_t node = m->size.nodes - 1; node > 0; node = first->from) {
        const int64_t term = choose(m, seed, node, end - first);
        *--first = m->terms[term];
    }
    if (structure.at.data)
        m->grammar->write(&m->graph, first, end - first, structure);
}

/* The term that ranks next after `term`, or the best after -1. Ties go by index. -1 if none is
 * left. */
static int64_t next_best(const double *scores, int64_t count, int64_t term) {
    int64_t next = -1;
    for (int64_t i = 0; i < count; i++) {
        const bool is_after =
            term < 0 || scores[i] < scores[term] || (scores[i] == scores[term] && i > term);
        next = is_after && (next < 0 || scores[i] > scores[next]) ? i : next;
    }
    return next;
}

static int64_t choose_ranked(path_memory *m, uint64_t seed, int64_t node, int64_t position) {
    (void)seed;
    ranking *r = &m->ranking;
    const int64_t count = score_terms(m, node);
    const int64_t term =
        deviates_at(r, position) ? take_deviation(r) : next_best(m->shares, count, -1);
    const int64_t next = branches_at(r, position) ? next_best(m->shares, count, term) : -1;
    if (next >= 0)
        add_candidate(r, m->shares[term] - m->shares[next], position, next);
    return term;
}

int64_t dio_path_rank(void *memory, const model_item *item, int member, double best, double offset,
                      int64_t k, series scores, index_plane structures, int64_t stride) {
    (void)member;
    path_memory *m = memory;
    for (begin_ranking(&m->ranking, best, k, item->holds_floats); next_rank(&m->ranking);)
        trace(m, choose_ranked, 0, write_rank(&m->ranking, offset, scores, structures, stride));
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
