#include "pages.h"

#include <sys/mman.h>
#include <unistd.h>

static bool has_bytes(const dioid_tensor *t, int64_t least) {
    return dense_count(t) >= least / dioid_dtype_size(t->dtype);
}

/* Gives `advice` on the pages that begin in the bytes [begin, end) of the dense tensor `t`. */
static void advise(const dioid_tensor *t, size_t begin, size_t end, int advice) {
    begin += -((uintptr_t)t->data + begin) % (size_t)sysconf(_SC_PAGESIZE);
    if (begin < end)
        (void)madvise((char *)t->data + begin, end - begin, advice);
}

static size_t dense_bytes(const dioid_tensor *t) {
    return (size_t)(dense_count(t) * dioid_dtype_size(t->dtype));
}

void ask_for_huge_pages(const dioid_tensor *t) {
    enum { LEAST = 4 << 20 }; /* as in NumPy */
    if (has_bytes(t, LEAST))
        advise(t, 0, dense_bytes(t), MADV_HUGEPAGE);
}

void page_in_ends(const dioid_tensor *t) {
#ifdef MADV_POPULATE_WRITE
    /* From LEAST on, asking for pages that are there already costs little beside writing all. */
    enum { HUGE_PAGE = 2 << 20, LEAST = 16 << 20 };
    if (!has_bytes(t, LEAST))
        return;
    const size_t bytes = dense_bytes(t);
    advise(t, 0, -(uintptr_t)t->data % HUGE_PAGE, MADV_POPULATE_WRITE);
    advise(t, bytes - ((uintptr_t)t->data + bytes) % HUGE_PAGE, bytes, MADV_POPULATE_WRITE);
#else
    (void)t;
#endif
}
