/* How many threads this process can keep busy. */
#ifndef GRED_CORES_H
#define GRED_CORES_H

/* The cores that it may run on, or fewer if its control group has a CPU limit. */
int usable_cores(void);

/* `cores`, or the tightest limit of `group` and its parents below `root`, rounded up. */
int cores_within_limits(int cores, const char *root, const char *group);

#endif
