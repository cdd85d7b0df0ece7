/* gpureduce bench: the benchmark's table, without the peers. */
#include "client/cli/bench/bench.h"
#include "client/cli/commands/commands.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

int bench_command(const struct arguments *arguments, struct session *session)
{
    struct bench bench = {.device = arguments->job.device,
                          .repeats = (int)arguments->repeat,
                          .bytes = arguments->bytes,
                          .names = arguments->words + 1,
                          .name_count = arguments->word_count - 1,
                          .json = arguments->json,
                          .with_extra_rows = true};

    /* Here, --by is short for --bytes. */
    if (arguments->by)
        TRY(parse_integer("bytes", arguments->by, 1, INT64_MAX, &bench.bytes));
    TRY(session_open(session, arguments));
    bench.client = session->client;
    return bench_table(&bench);
}
