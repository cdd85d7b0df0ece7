#include "client/cli/arguments/job_options.h"

#include <stdbool.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/number_text.h"
#include "client/cli/util/parse.h"

enum kind { REAL, INTEGER, COUNT_OF_BEST, DTYPE, WORD };

#define AT(member) offsetof(gred_job, member)

static const struct job_option {
    const char *name;
    size_t offset;
    enum kind kind;
    const char *words[4]; /* in the order of their enum */
} options[] = {
    {"alpha", AT(alpha), .kind = REAL},
    {"beta", AT(beta), .kind = REAL},
    {"p", AT(p), .kind = REAL},
    {"eps", AT(eps), .kind = REAL},
    {"correction", AT(correction), .kind = REAL},
    {"temperature", AT(temperature), .kind = REAL},
    {"index-offset", AT(index_offset), .kind = INTEGER},
    {"k", AT(k), .kind = COUNT_OF_BEST},
    {"scores", AT(scores), WORD, {"values", "probabilities", "log-probabilities"}},
    {"accumulate", AT(accumulate), .kind = DTYPE},
    {"state-source", AT(state_source), .kind = DTYPE},
    {"nan", AT(nan), WORD, {"propagate", "omit", "zero"}},
    {"tie", AT(tie), WORD, {"first", "last"}},
    {"nan-index", AT(nan_index), WORD, {"first", "last"}},
    {"eps-mode", AT(eps_mode), WORD, {"add", "max"}},
    {"no-root", AT(no_root), WORD, {"no", "yes"}},
    {"round", AT(round), WORD, {"nearest", "trunc"}},
    {"masked", AT(masked), WORD, {"nan", "zero"}},
    {"device", AT(device), WORD, {"auto", "cpu", "gpu"}},
};

int job_option_set(gred_job *job, const char *name, const char *value)
{
    const struct job_option *option = options;

    while (strcmp(option->name, name) != 0)
        if (++option == options + COUNT(options))
            return fail(EX_USAGE, "a job has no option '%s'", name);

    void *member = (char *)job + option->offset;
    int64_t count;

    switch (option->kind) {
    case REAL:
        return parse_real(name, value, member);
    case INTEGER:
        return parse_integer(name, value, 0, INT64_MAX, member);
    case COUNT_OF_BEST:
        TRY(parse_integer(name, value, 1, GRED_MAX_K, &count));
        *(int32_t *)member = (int32_t)count;
        return 0;
    case DTYPE:
        return parse_dtype(name, value, member);
    default:
        return parse_word(name, value, option->words, member);
    }
}

void job_options_describe(const gred_job *job, struct phrase *phrase)
{
    const gred_job usual = gred_job_of(job->op, NULL, NULL);

    for (const struct job_option *option = options; option < options + COUNT(options); option++) {
        const void *member = (const char *)job + option->offset;
        bool wide = option->kind == REAL || option->kind == INTEGER;

        if (memcmp(member, (const char *)&usual + option->offset, wide ? 8 : sizeof(int)) == 0)
            continue;
        phrase_append(phrase, " %s=", option->name);
        if (wide)
            phrase_append(
                phrase, "%s",
                number_text(option->kind == REAL ? GRED_F64 : GRED_I64, member, NOTATION_PLAIN)
                    .text);
        else if (option->kind == COUNT_OF_BEST)
            phrase_append(phrase, "%d", *(const int32_t *)member);
        else if (option->kind == DTYPE)
            phrase_append(phrase, "%s", gred_dtype_name(*(const gred_dtype *)member));
        else
            phrase_append(phrase, "%s", option->words[*(const int *)member]);
    }
}
