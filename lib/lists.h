/* The lists of a job: its offsets, labels, q and edges. list_rules.h says who checks the entries.
 */
#ifndef GRED_LISTS_H
#define GRED_LISTS_H

#include "lib/list_rules.h"
#include "lib/problem.h"

/* With the option `outliers`, a histogram's counts end with these. */
enum { GRED_BELOW, GRED_ABOVE, GRED_NANS, GRED_OUTLIERS };

/* Checks the lengths of the lists, and sets the problem's groups and its results for each row. */
gred_status gred_take_lists(struct gred_problem *problem, const gred_job *job,
                            struct gred_error *error);

/* The rule for the list in a slot, and the limit that goes with it. */
enum gred_list_rule gred_rule_for(const struct gred_problem *problem, int slot, int64_t *limit);

/* Fails with a message on the entry that breaks a rule. */
gred_status gred_refuse_entry(enum gred_list_rule rule, int64_t position, int64_t limit,
                              struct gred_error *error);

#endif
