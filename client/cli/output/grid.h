/* A result as CSV, as TSV, or as an aligned table with names. */
#ifndef CLI_GRID_H
#define CLI_GRID_H

#include "client/cli/output/format.h"
#include "client/cli/output/result.h"

/* If the stream is a terminal, a table of a histogram has bars. */
int print_grid(const struct result *result, enum format format, FILE *stream);

#endif
