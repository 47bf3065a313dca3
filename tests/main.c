/* usage: dioid_tests ISA [--chosen] [--slow] [--bochs] [GROUP ...]
 *
 * Runs the named groups, or all, on one ISA. It exits with 77, a skip, if the CPU lacks that ISA.
 *   --chosen  the library has to pick the ISA by itself
 *   --slow    fewer and smaller cases, for emulators and sanitizers
 *   --bochs   leaves out the few arguments that this emulator gets wrong
 */
#include "tests/support/harness.h"

#include <stdio.h>

extern const group simd_group, examples_group, reductions_group, accuracy_group, topk_group,
    merge_group, algebra_group, fill_group, matmul_group, views_group, refusals_group,
    context_group, host_group, masks_group, gather_group, segments_group, join_group, plans_group,
    operators_group, elementwise_group, small_models_group, models_group, model_digits_group,
    overlap_group, any_calls_group;

static bool listed(char **words, const char *word) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

static bool is_available(const char *isa) {
    for (int i = 0; dioid_available_isa(i); i++) {
        if (strcmp(dioid_available_isa(i), isa) == 0)
            return true;
    }
    return false;
}

int main(int argc, char **argv) {
    const group *groups[] = {&simd_group,         &examples_group,
                             &reductions_group,   &accuracy_group,
                             &topk_group,         &merge_group,
                             &algebra_group,      &fill_group,
                             &matmul_group,       &masks_group,
                             &gather_group,       &segments_group,
                             &join_group,         &plans_group,
                             &operators_group,    &elementwise_group,
                             &small_models_group, &models_group,
                             &model_digits_group, &overlap_group,
                             &views_group,        &refusals_group,
                             &any_calls_group,    &context_group,
                             &host_group,         NULL};
    if (argc < 2) {
        puts("usage: dioid_tests ISA [--chosen] [--slow] [--bochs] [GROUP ...]");
        return 2;
    }
    const char *isa = argv[1];
    const bool chosen = listed(argv, "--chosen");
    slow_machine = listed(argv, "--slow");
    under_bochs = listed(argv, "--bochs");
    if (!chosen && !is_available(isa)) {
        printf("skipped: this CPU lacks %s\n", isa);
        return 77;
    }
    unsetenv("DIOID_NUM_THREADS");
    setenv("DIOID_ISA", chosen ? "" : isa, 1);
    printf("testing on %s\n", dioid_isa_name(NULL));
    if (strcmp(dioid_isa_name(NULL), isa) != 0) {
        printf("but %s was expected\n", isa);
        return 1;
    }

    const int named = argc - 2 - chosen - slow_machine - under_bochs;
    int failures = 0, ran = 0;
    for (int i = 0; groups[i]; i++) {
        if (named == 0 || listed(argv, groups[i]->name)) {
            failures += _cmocka_run_group_tests(groups[i]->name, groups[i]->tests, groups[i]->count,
                                                NULL, NULL);
            ran++;
        }
    }
    if (ran < named)
        puts("a group is unknown");
    return failures > 0 || ran < named;
}
