/* Checking the arguments of a query, which fills it in. */
#pragma once

#include "structures/query.h"

enum { MOST_QUERY_ARGUMENTS = MOST_OUTPUTS + 4 };

typedef struct model_call {
    dioid_context *ctx;
    dioid_model model;
    model_query query;
    bool ranked; /* the structures have the axis k */
    /* For the check of overlap. The first input is scores[0]. */
    argument inputs[MOST_QUERY_ARGUMENTS], outputs[MOST_QUERY_ARGUMENTS];
    int input_count, output_count;
} model_call;

typedef enum role { READ, WRITTEN } role;

/* What the members of an array like the scores are called. */
typedef const char *const member_names[MOST_SCORES];
#define MEMBERS_OF(name) ((member_names){name "[0]", name "[1]", name "[2]", name "[3]"})

/* Checks the model itself. */
dioid_status dio_begin_query(model_call *call, dioid_context *ctx, const dioid_model *model,
                             uint32_t flags);

/* `to` is one of the query's sets. */
dioid_status dio_take_like_scores(model_call *call, role r, member_names names,
                                  const dioid_tensor *tensors, score_tensor *to);

/* Floats [B], or [B, k] as the structures have it. */
dioid_status dio_take_values(model_call *call, role r, const char *name, const dioid_tensor *t);

/* These set k. */
dioid_status dio_take_structures(model_call *call, role r, const dioid_tensor *t);
dioid_status dio_take_ranked_scores(model_call *call, const dioid_tensor *t);

dioid_status dio_take_counts(model_call *call, const dioid_tensor *t);

dioid_status dio_check_query_overlap(model_call *call);
