/* Checking the arguments of a query. Each dio_take_*() checks one argument, and notes it for
 * dio_check_query_overlap(), which comes last. */
#pragma once

#include "structures/query.h"

enum { MOST_QUERY_ARGUMENTS = MOST_OUTPUTS + 4 };

typedef struct model_call {
    dioid_context *ctx;
    dioid_model model;
    model_query query;
    bool ranked; /* the structures have the axis k */
    /* The arguments so far, for the check of overlap. The first input is scores[0]. */
    argument inputs[MOST_QUERY_ARGUMENTS], outputs[MOST_QUERY_ARGUMENTS];
    int input_count, output_count;
} model_call;

typedef enum role { READ, WRITTEN } role;

/* The names, for messages, of the members of an array that is like the scores. */
typedef const char *const member_names[MOST_SCORES];
#define MEMBERS_OF(name) ((member_names){name "[0]", name "[1]", name "[2]", name "[3]"})

/* Checks the model itself, and starts `call`. */
dioid_status dio_begin_query(model_call *call, dioid_context *ctx, const dioid_model *model,
                             uint32_t flags);

/* Takes an array that is like the scores, into `to`: the query's scores, others or outputs. */
dioid_status dio_take_like_scores(model_call *call, role r, member_names names,
                                  const dioid_tensor *tensors, score_tensor *to);

/* Takes floats [B], or [B, k] if the structures have the axis k. */
dioid_status dio_take_values(model_call *call, role r, const char *name, const dioid_tensor *t);

/* These two read the query's k from the shape of `t`, so they come before values and counts. */
dioid_status dio_take_structures(model_call *call, role r, const dioid_tensor *t);
dioid_status dio_take_ranked_scores(model_call *call, const dioid_tensor *t);

dioid_status dio_take_counts(model_call *call, const dioid_tensor *t);

dioid_status dio_check_query_overlap(model_call *call);
