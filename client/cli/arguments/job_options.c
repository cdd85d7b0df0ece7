#include "client/cli/arguments/job_options.h"

#include "client/cli/util/failure.h"
#include "client/cli/util/number_text.h"
#include "client/cli/util/parse.h"

static int parse_option(gred_job *job, const gred_option_info *option, const char *value)
{
    const char *name = option->name;
    void *member = (char *)job + option->member;
    int64_t number;

    switch (option->type) {
    case GRED_OPTION_REAL:
        return parse_real(name, value, member);
    case GRED_OPTION_INT64:
        return parse_integer(name, value, (int64_t)option->least, (int64_t)option->most, member);
    case GRED_OPTION_INT32:
        TRY(parse_integer(name, value, (int64_t)option->least, (int64_t)option->most, &number));
        *(int32_t *)member = (int32_t)number;
        return 0;
    case GRED_OPTION_DTYPE:
        return parse_dtype(name, value, member);
    case GRED_OPTION_SHAPE:
        return parse_list(name, value, ",", member, &(int){0});
    case GRED_OPTION_DURATION:
        return parse_seconds(name, value, member);
    default:
        return parse_word(name, value, option->words, member);
    }
}

int job_option_set(gred_job *job, const char *name, const char *value)
{
    const gred_option_info *option;

    for (int i = 0; (option = gred_option_describe(i)); i++)
        if (strcmp(option->name, name) == 0)
            return parse_option(job, option, value);
    return fail(EX_USAGE, "a job has no option '%s'", name);
}

void job_options_describe(const gred_job *job, struct phrase *phrase)
{
    static const gred_dtype numbers[] = {[GRED_OPTION_REAL] = GRED_F64,
                                         [GRED_OPTION_INT64] = GRED_I64,
                                         [GRED_OPTION_INT32] = GRED_I32};
    const gred_option_info *option;

    for (int i = 0; (option = gred_option_describe(i)); i++) {
        const void *member = (const char *)job + option->member;

        if (!gred_option_is_set(option, job))
            continue;
        if (option->type < COUNT(numbers))
            phrase_append(phrase, " %s=%s", option->name,
                          number_text(numbers[option->type], member, NOTATION_PLAIN).text);
        else if (option->type == GRED_OPTION_DTYPE)
            phrase_append(phrase, " %s=%s", option->name,
                          gred_dtype_name(*(const gred_dtype *)member));
        else if (option->words)
            phrase_append(phrase, " %s=%s", option->name, option->words[*(const int *)member]);
    }
}
