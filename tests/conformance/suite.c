#include "suite.h"

#include <inttypes.h>
#include <stdarg.h>

#include "verify.h"

void suite_fail(struct suite *suite, const struct trial *trial, const char *format, ...)
{
    va_list arguments;

    if (suite->failed)
        return;
    suite->failed = true;
    printf("FAILED %s\n    ", suite->reproduction);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    trial_print(trial, stdout);
}

static void copy_memory(const struct trial *trial, unsigned char *memory[ROLES])
{
    for (int role = 0; role < ROLES; role++) {
        const struct tensor *tensor = &trial->tensors[role];

        memory[role] =
            tensor->dtype ? memcpy(allocate(tensor->bytes), tensor->before, tensor->bytes) : NULL;
    }
}

static void hash_memory(uint64_t *hash, const struct tensor *tensor)
{
    /* What is left over lies in the guard. */
    for (int64_t at = 0; at + 8 <= tensor->bytes; at += 8) {
        uint64_t word;

        memcpy(&word, tensor->after + at, sizeof word);
        *hash = mix(*hash + word + 1);
    }
}

static void compare_with_twin(struct suite *suite, const struct trial *trial)
{
    unsigned char *memory[ROLES];

    copy_memory(trial, memory);
    free(suite->twin->run(suite->twin, trial, memory, NULL).plan);
    for (int role = 0; role < ROLES; role++) {
        const struct tensor *tensor = &trial->tensors[role];

        if (memory[role] && memcmp(memory[role], tensor->after, tensor->bytes) != 0) {
            int64_t at = 0, item = smaller(types[tensor->dtype].bytes, 8);

            while (memcmp(memory[role] + at, tensor->after + at, item) == 0)
                at += item;
            suite_fail(suite, trial,
                       "byte %" PRId64 " from element 0 has the bits %" PRIx64 ", but %" PRIx64
                       " on the best variant in this process",
                       at - tensor->origin, load_bits(tensor->dtype, tensor->after + at),
                       load_bits(tensor->dtype, memory[role] + at));
        }
        free(memory[role]);
    }
}

static void check(struct suite *suite, struct trial *trial)
{
    struct verdict verdict = verify(trial);

    if (verdict.fault[0])
        suite_fail(suite, trial, "%s", verdict.fault);
    suite->results += verdict.results;
    suite->unpromised += verdict.unpromised;
    trial->worst_share = verdict.worst_share;
    compare_with_twin(suite, trial);
}

void suite_run(struct suite *suite, struct trial *trial)
{
    unsigned char *memory[ROLES];
    bool failed_before = suite->failed;

    if (suite->verbose)
        trial_print(trial, stdout);
    copy_memory(trial, memory);
    for (int role = 0; role < ROLES; role++) {
        free(trial->tensors[role].after);
        trial->tensors[role].after = memory[role];
    }

    struct outcome outcome = suite->backend->run(suite->backend, trial, memory, &suite->manners);

    if (outcome.status != (trial->refused ? GRED_ERR_INVALID : GRED_OK))
        suite_fail(suite, trial, "%s", outcome.status ? outcome.message : "it was not refused");
    else if (trial->cause && !strstr(outcome.message, trial->cause))
        suite_fail(suite, trial, "'%s' does not name %s", outcome.message, trial->cause);
    else if (suite->twin)
        check(suite, trial);
    if (suite->verbose || suite->failed != failed_before)
        printf("    %s\n%s", outcome.manner, outcome.plan ? outcome.plan : "");

    suite->jobs++;
    suite->slices += outcome.slices;
    hash_memory(&suite->hash, trial_output(trial));
    hash_memory(&suite->hash, &trial->tensors[INDICES]);
    cover_trial(&suite->coverage, trial);
    if (outcome.plan)
        cover_plan(&suite->coverage, outcome.plan);
    free(outcome.plan);
}

void suite_finish(struct suite *suite, struct trial *trial)
{
    suite_run(suite, trial);
    trial_free(trial);
}
