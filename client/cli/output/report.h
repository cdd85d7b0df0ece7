/* Where the lines of stats or diff go: to the standard output, or to the file of -o. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "client/cli/output/format.h"
#include "client/cli/util/output_file.h"

/* All zeros when closed. It must not move while it is open. */
struct report {
    enum format format; /* not a binary one */
    FILE *stream;
    struct output_file file;
    bool has_file;
};

int report_open(struct report *report, const struct arguments *arguments);

/* A report that lacks what could not be read is printed, but does not replace a file. */
bool report_is_wanted(const struct report *report, bool is_complete);

/* Call once it is written. */
int report_finish(struct report *report);

void report_close(struct report *report);

#endif
