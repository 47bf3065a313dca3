/* Whether strided views share memory. In general that is a knapsack problem, so the search has a
 * budget. Slices, transposes and diagonals of one array take a few steps of it. */
#pragma once

#include "runtime/sizes.h"
#include "tensor/check.h"

typedef enum sharing { DISJOINT, SHARED, UNDECIDED } sharing;

/* The words of a refusal that stand between the names of two views. */
static inline const char *sharing_text(sharing found) {
    return found == SHARED ? "shares elements with" : "is too intricate to prove apart from";
}

/* The steps that a search may take: about as many as the operation has elements, `count`. */
static inline int64_t search_budget(int64_t count) { return (1 << 16) + min64(count, 1 << 24); }

/* Both searches take checked views that are not empty, and subtract their steps from `budget`. */

/* Whether `a` and `b` have a byte in common. */
sharing dio_search_shared(const argument *a, const argument *b, int64_t *budget);

/* Whether two of the view's own elements coincide. */
sharing dio_search_repeated(const argument *a, int64_t *budget);

/* One past the view's last byte. */
static inline uintptr_t end_of(const argument *a) {
    return a->high + (uintptr_t)element_size(a->tensor->dtype);
}

static inline bool spans_meet(const argument *a, const argument *b) {
    return a->low < end_of(b) && b->low < end_of(a);
}
