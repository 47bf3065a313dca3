/* Calls that need more scratch than the process may have. They are refused before any work: their
 * floats and outputs lie in memory that faults at a touch. */
#include "tests/support/buffer.h"
#include "tests/support/pages.h"

#include <sys/resource.h>

#define K ((int64_t)1 << 10)
#define M (K * K)
#define G (K * M)

enum { REGIONS = 4 };
static const int64_t region_bytes = 64 * G, spare_bytes = G / 4;
static char *untouchable;

/* A dense output in a region of its own. */
static const dioid_tensor *output(int region, int32_t type, dims d) {
    static dioid_tensor views[REGIONS];
    assert_true(dims_product(d, 0, d.rank) * dioid_dtype_size(type) <= region_bytes);
    OK(dioid_tensor_dense(ctx, untouchable + region * region_bytes, type, d.rank, d.size,
                          &views[region]));
    return &views[region];
}

static dioid_tensor broadcast(int32_t type, dims d) {
    static int64_t zero; /* indices are checked first */
    dioid_tensor t = {type == DIOID_I64 ? (char *)&zero : untouchable, type, d.rank};
    memcpy(t.shape, d.size, sizeof t.shape);
    return t;
}

#define FLOATS(...) ((dioid_tensor[]){broadcast(dtype, DIMS(__VA_ARGS__))})
#define INTEGERS(...) ((dioid_tensor[]){broadcast(DIOID_I64, DIMS(__VA_ARGS__))})
#define OUT(region, ...) output(region, dtype, DIMS(__VA_ARGS__))
#define TOO_LARGE(call) REFUSED(call, MEMORY, "cannot allocate")

TEST(selections) {
    TOO_LARGE(dioid_topk(ctx, FLOATS(G * G), 0, OUT(1, G / 2), NULL, 0));
    TOO_LARGE(dioid_sum(ctx, DIOID_KBEST, FLOATS(K, G), 0, OUT(1, G / 2), NULL, 0));
    TOO_LARGE(dioid_sample(ctx, FLOATS(1, G * G), NULL, NULL, NULL, NULL, 1, 0,
                           output(1, DIOID_I64, DIMS(1)), NULL, 0));
    TOO_LARGE(dioid_beam_step(ctx, FLOATS(G, K), FLOATS(G), OUT(1, K),
                              output(2, DIOID_I64, DIMS(K)), output(3, DIOID_I64, DIMS(K)), 0));
    TOO_LARGE(dioid_topk_merge(ctx, FLOATS(G, 8), NULL, 0, 1, OUT(1, 8), NULL, NULL, 0));
    TOO_LARGE(dioid_mul(ctx, DIOID_KBEST, FLOATS(G / 2), FLOATS(G / 2), OUT(1, G / 2), NULL, 0));
    TOO_LARGE(dioid_prod_backward(ctx, DIOID_KBEST, FLOATS(K, M), 0, FLOATS(K), OUT(1, K, M), 0));
}

TEST(products) {
    TOO_LARGE(dioid_matmul(ctx, DIOID_LOG, FLOATS(K, G), FLOATS(G, K), OUT(1, K, K), NULL, 0));
    TOO_LARGE(dioid_matmul_backward(ctx, DIOID_LOG, FLOATS(K, M), FLOATS(M, K), NULL, FLOATS(K, K),
                                    OUT(1, K, M), OUT(2, M, K), 0));
    TOO_LARGE(dioid_matmul_backward(ctx, DIOID_MAX, FLOATS(M, K), FLOATS(K, M), NULL, FLOATS(M, M),
                                    OUT(1, M, K), NULL, 0));
    TOO_LARGE(dioid_dot(ctx, DIOID_ENTROPY, FLOATS(2, G, K), FLOATS(2, G, K), 1, OUT(1, 2, G), NULL,
                        DIOID_ACCUMULATE));
    TOO_LARGE(dioid_dot_backward(ctx, DIOID_KBEST, FLOATS(2, M, 1, K), FLOATS(2, M, K), 2, NULL,
                                 FLOATS(2, M, M), OUT(1, 2, M, 1, K), NULL, 0));
}

TEST(movement) {
    int64_t count = 0;
    TOO_LARGE(dioid_scatter_backward(ctx, 1, 0, INTEGERS(G / 8), FLOATS(G * G), OUT(1, G / 8),
                                     DIOID_OVERWROTE));
    TOO_LARGE(dioid_scatter_rows_backward(ctx, 1, NULL, INTEGERS(G / 8, 2), FLOATS(G * G, 1), 1,
                                          OUT(1, G / 8, 1), DIOID_OVERWROTE));
    TOO_LARGE(dioid_plan_distinct(ctx, INTEGERS(G / 4), NULL, NULL, &count, 0));
    TOO_LARGE(dioid_plan_split_repeats(ctx, INTEGERS(G / 32, 2), NULL, &count, 0));
}

static void expect_too_large(dioid_model large) {
    describe("kind %d", large.kind);
    const int64_t batch = large.scores->shape[0];
    dioid_tensor marginals[4] = {{0}};
    if (large.topology) /* a path's log partition alone needs little memory */
        marginals[0] = *output(3, dtype, dims_of(large.scores));
    TOO_LARGE(dioid_model_marginals(ctx, &large, NULL, marginals, OUT(1, batch), 0));
    TOO_LARGE(dioid_model_moments(ctx, &large, large.scores, OUT(1, batch), OUT(2, batch), 0));
    TOO_LARGE(dioid_model_best(ctx, &large, OUT(1, batch), NULL, NULL, 0));
}

TEST(models) {
    const dioid_structure kinds[] = {
        DIOID_CHAIN,         DIOID_BINARY_TREE,     DIOID_DEPENDENCY_TREE, DIOID_DEPENDENCY_FOREST,
        DIOID_SPANNING_TREE, DIOID_SPANNING_FOREST, DIOID_SIBLING_TREE,    DIOID_SIBLING_FOREST};
    for (int i = 0; i < COUNT(kinds); i++) {
        const dioid_model small = {sizeof small, kinds[i], FLOATS(1, 99, 99), 1};
        expect_too_large((dioid_model){sizeof small, kinds[i], FLOATS(M, 64 * K, 64 * K), 1});
        TOO_LARGE(dioid_model_best(ctx, &small, OUT(1, 1, G), NULL, NULL, 0));
    }
}

TEST(paths) {
    const size_t size = sizeof(dioid_model);
    expect_too_large((dioid_model){size, DIOID_SEMI_MARKOV, FLOATS(1, M, M, K), 1});
    expect_too_large((dioid_model){size, DIOID_SEMI_MARKOV_BY_LENGTH, FLOATS(1, G, 8, K), 1});
    expect_too_large((dioid_model){size, DIOID_CTC, FLOATS(1, M, 2), 1, NULL, INTEGERS(M), 1});

    int32_t arc[4] = {0, 1};
    const dioid_tensor topology = {arc, DIOID_I32, 2, {1, 4}, {4, 1}};
    const dioid_tensor of_lattice[] = {*FLOATS(1, 1), *FLOATS(60 * M)},
                       with_frames[] = {*FLOATS(1, M, 2), *FLOATS(1), *FLOATS(M)};
    expect_too_large((dioid_model){size, DIOID_LATTICE, of_lattice, 2, NULL, &topology});
    expect_too_large((dioid_model){size, DIOID_FRAME_GRAPH, with_frames, 3, NULL, &topology});
}

GROUP_OF(absurd_sizes, IN_BOTH_PRECISIONS(selections), IN_BOTH_PRECISIONS(products),
         IN_BOTH_PRECISIONS(movement), IN_BOTH_PRECISIONS(models), IN_BOTH_PRECISIONS(paths));

int main(void) {
    const rlim_t limit = (rlim_t)(REGIONS * region_bytes + spare_bytes);
    untouchable = map_pages((size_t)(REGIONS * region_bytes), NO_ACCESS);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    run_group(groups);
}
