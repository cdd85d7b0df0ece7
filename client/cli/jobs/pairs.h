/* The second input of vecdot, squared-distance, cosine and search, and how it goes with x. */
#ifndef CLI_PAIRS_H
#define CLI_PAIRS_H

#include "client/cli/jobs/inputs.h"

/* Opens its file, once x is open. --dtype and --shape are for whichever of the two needs them. */
int pairs_open_file(struct inputs *inputs, const gred_role_info *role, const char *specification);

/* Gives the problem its tensors for the two inputs, which are open. */
int pairs_place(const struct inputs *inputs, struct problem *problem, const gred_role_info *role);

/* The names by axis that a job's result inherits, from x or else from y; or NULL. */
const struct names *pairs_names(const struct inputs *inputs, const struct problem *problem);

/* Fails if --dtype or --shape is meant for neither file. Gives a notice if columns have moved. */
int pairs_check_files(const struct file_options *options, const struct tensor_file *first,
                      const struct tensor_file *second);

#endif
