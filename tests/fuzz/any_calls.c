/* Every function, on arguments of every sort. */
#include "any_call.h"

#include <pthread.h>

enum { CALLERS = 8 };

TEST(a_call_matches_its_dense_twin_or_is_refused) {
    for (const entry_point *e = entry_points; e < entry_points + entry_point_count; e++) {
        int accepted = 0, refused = 0;
        for (int round = 0; round < scaled(150, 4) || !accepted || !refused; round++) {
            if (round == 1000)
                fail_case("%d were accepted; the last message is %s", accepted,
                          dioid_last_error(ctx));
            call_pair p;
            draw_call(&p, e);
            OK(dioid_set_num_threads(ctx, 1 + round % 3));
            ++*(make_call(ctx, &p.call) == DIOID_OK ? &accepted : &refused);
            finish_call(&p, ctx);
        }
    }
}

typedef struct caller {
    pthread_t thread;
    pthread_barrier_t *start;
    dioid_context *context;
    call_pair pair;
} caller;

static void *call_with_the_others(void *own) {
    caller *c = own;
    pthread_barrier_wait(c->start);
    make_call(c->context, &c->pair.call);
    return NULL;
}

TEST(threads_may_call_any_function_at_once) {
    static caller callers[CALLERS];
    pthread_barrier_t start;
    assert_int_equal(pthread_barrier_init(&start, NULL, CALLERS), 0);
    for (int e = 0; e < entry_point_count; e += (int)scaled(1, 9)) {
        for (caller *c = callers; c < callers + CALLERS; c++) {
            c->start = &start;
            assert_int_equal(dioid_context_create(&c->context), DIOID_OK);
            draw_call(&c->pair, &entry_points[e]);
            assert_int_equal(pthread_create(&c->thread, NULL, call_with_the_others, c), 0);
        }
        for (caller *c = callers; c < callers + CALLERS; c++) {
            assert_int_equal(pthread_join(c->thread, NULL), 0);
            finish_call(&c->pair, c->context);
            dioid_context_destroy(c->context);
        }
    }
    pthread_barrier_destroy(&start);
}

GROUP_OF(any_calls, IN_BOTH_PRECISIONS(a_call_matches_its_dense_twin_or_is_refused),
         ONCE(threads_may_call_any_function_at_once));
