#include "core/route.h"

#include <string.h>

void dio_route_patch(const patch *p, planes to, numbering n, index_plane where, plane upstream,
                     int64_t places) {
    const int size = p->sweep->size;
    const int64_t lowest = n.first + p->start * n.per_position, span = p->length * n.per_position;
    const plane first = to.first;
    memset(first.data, 0, (size_t)(to.count * to.stride * size));
    for (int64_t line = 0; line < p->lines; line++) {
        for (int64_t i = 0; i < places; i++) {
            const int64_t pointer = index_at(where, line, i) - lowest;
            if (pointer < 0 || pointer >= span)
                continue;
            const int64_t at =
                line * first.line_stride + (n.per_position == 1
                                                ? pointer * first.step
                                                : pointer / n.per_position * first.step +
                                                      pointer / n.per_rank % to.count * to.stride);
            const int64_t from = line * upstream.line_stride + i * upstream.step;
            if (size == sizeof(float))
                ((float *)first.data)[at] += ((const float *)upstream.data)[from];
            else
                ((double *)first.data)[at] += ((const double *)upstream.data)[from];
        }
    }
}

static numbering numbering_for(const algebra *p, slot gradient) {
    const int64_t a = p->of[A].components, b = p->of[B].components;
    if (p->operation == PAIR_SUM)
        return gradient == GRAD_A ? (numbering){0, a, 1} : (numbering){a, b, 1};
    return (numbering){0, a * b, gradient == GRAD_A ? b : 1};
}

static void route(patch *p) {
    const sweep *s = p->sweep;
    const index_plane where = {lists_of(p, WHERE), is_wide(s->operands[WHERE])};
    char *free = p->free;
    for (int64_t block = 0; block < s->blocks; block++) {
        enter_block(p, block);
        for (slot side = GRAD_A; side <= GRAD_B; side++) {
            if (!dio_is_wanted(p, side))
                continue;
            p->free = free;
            const planes gradient = dio_draft(p, s->components[side]);
            dio_route_patch(p, gradient, numbering_for(s->problem, side), where,
                            lists_of(p, RESULT), s->components[RESULT]);
            dio_write(p, side, gradient);
        }
    }
}

dioid_status dio_route(dioid_context *ctx, const algebra *p) {
    algebra unread = *p;
    unread.of[A].view.data = unread.of[B].view.data = NULL;
    sweep s;
    dio_plan_sweep(&s, &unread, ANY_FORM, INT64_MAX);
    return dio_run_sweep(ctx, &s,
                         &(program){route, max64(s.components[GRAD_A], s.components[GRAD_B])});
}
