/* A result as text. Writing stops at an error of the stream, which the caller looks for. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include "client/cli/output/format.h"
#include "client/cli/output/result.h"

/* In any format that is not binary. */
int print_result(const struct result *result, enum format format, FILE *stream);

#endif
