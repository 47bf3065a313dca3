/* A call to any function that takes tensors, with arguments that are mostly valid and often not. */
#pragma once

#include "tests/support/buffer.h"

enum { MOST_ARGUMENTS = 8, MOST_TENSORS = 24, TOPOLOGY_ARGUMENT = MOST_ARGUMENTS - 1 };

typedef struct any_call any_call;

typedef struct entry_point {
    const char *name;
    uint32_t flags;      /* those that the function accepts */
    const char *tensors; /* in the notation of entry_points.c */
    dioid_status (*call)(dioid_context *with, any_call *a);
} entry_point;

extern const entry_point entry_points[];
extern const int entry_point_count;

struct any_call {
    const entry_point *entry;
    dioid_semiring semiring;
    dioid_operator unary, binary, comparison;
    dioid_structure kind;
    int32_t axis, choice;
    uint32_t flags;
    double alpha, beta;
    int64_t count, small[3]; /* length of each tensor array; other integer arguments */

    /* For each argument, the index in `views` of its first tensor, or -1 for NULL. */
    int arguments[MOST_ARGUMENTS], tensors;
    buffer buffers[MOST_TENSORS];
    dioid_tensor views[MOST_TENSORS]; /* of the buffers, perhaps detectably damaged */
    bool is_output[MOST_TENSORS];
    bool is_widened[MOST_TENSORS]; /* it holds 16-bit floats, and its twin float32 */

    /* Results that are not elements. */
    int64_t number;
    dioid_tensor described;
    dioid_status status;
};

/* `twin` is the same call on dense tensors that share no memory, mostly with float32 for 16-bit
 * floats. */
typedef struct call_pair {
    any_call call, twin;
    char *before[MOST_TENSORS];
} call_pair;

void draw_call(call_pair *p, const entry_point *entry);

static inline dioid_status make_call(dioid_context *with, any_call *a) {
    return a->status = a->entry->call(with, a);
}

/* After a refusal no byte has changed, and the message names the function. */
void expect_clean_refusal(const call_pair *p, const dioid_context *with);

/* Once the call has been made: makes the twin, compares the two and frees them. */
void finish_call(call_pair *p, const dioid_context *with);
void free_call(call_pair *p);

/* Makes the call's tensors, and may shrink a->count. Only draw_call() needs this. */
void draw_tensors(any_call *a);
