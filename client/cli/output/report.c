#include "client/cli/output/report.h"

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

int report_open(struct report *report, const struct arguments *arguments)
{
    TRY(format_of_output(arguments, arguments->json ? FORMAT_JSON : FORMAT_TABLE, &report->format));
    if (format_is_binary(report->format))
        return fail(EX_USAGE, "%s writes a table, JSON, CSV or TSV", arguments->words[0]);
    if (arguments->output)
        TRY(output_file_open(&report->file, arguments->output));
    report->stream = arguments->output ? report->file.stream : stdout;
    report->has_file = arguments->output;
    return 0;
}

bool report_is_wanted(const struct report *report, bool is_complete)
{
    return is_complete || !report->has_file;
}

int report_finish(struct report *report)
{
    if (!report->has_file)
        return flush_output();
    TRY(output_file_sync(&report->file));
    return output_file_commit(&report->file);
}

void report_close(struct report *report)
{
    output_file_close(&report->file);
}
