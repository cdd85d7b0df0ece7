/* gpureduce OP FILE: all that can be refused is checked before any data is read. */
#include "commands.h"
#include "failure.h"
#include "inputs.h"
#include "npy.h"
#include "parse.h"
#include "print.h"
#include "text.h"

struct computation {
    struct problem problem;
    struct inputs inputs;
    const char *paths[ROLE_COUNT]; /* of the outputs that go to files */
    struct output_file files[ROLE_COUNT];
    gred_report report;
};

static int add_old_output(struct computation *work, const struct arguments *arguments)
{
    const gred_tensor *old = &work->problem.tensors[ROLE_OUT];
    gred_dtype asked = work->problem.out_dtype;

    if (!arguments->old_output)
        return arguments->job.beta == 0
                   ? 0
                   : fail(EX_USAGE, "--beta scales the old output; name it with --old-output");
    if (!arguments_have(arguments, "beta"))
        return fail(EX_USAGE, "--old-output has no effect without --beta");
    TRY(inputs_add(&work->inputs, &work->problem, ROLE_OUT, arguments->old_output));
    if (asked && asked != old->dtype)
        return fail(EX_USAGE, "the result is to be %s, but the old output is %s",
                    gred_dtype_name(asked), gred_dtype_name(old->dtype));
    return 0;
}

/* A name that promises another format would mislead whoever opens the file. */
static int check_extension(const char *path)
{
    static const char *const others[] = {".safetensors", ".npz", ".csv", ".tsv", ".json", ".txt"};
    const char *extension = path ? strrchr(path, '.') : NULL;

    for (size_t i = 0; extension && i < COUNT(others); i++)
        if (strcasecmp(extension, others[i]) == 0)
            return fail(EX_USAGE,
                        "%s would hold .npy, the one format that is written; for text, "
                        "redirect standard output",
                        path);
    return 0;
}

static int choose_paths(struct computation *work, const struct arguments *arguments)
{
    const char *values = work->paths[ROLE_OUT] = arguments->output;
    const char *indices = work->paths[ROLE_INDICES] = arguments->indices_output;

    if (values && indices && strcmp(values, indices) == 0)
        return fail(EX_USAGE, "the values and the indices cannot both go to %s", values);
    TRY(check_extension(values));
    return check_extension(indices);
}

/* Puts each tensor that is not in the daemon in a shared buffer, which it uses in place. */
static int load(struct computation *work, gred_client *client)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        gred_tensor *tensor = &work->problem.tensors[role];

        if (!tensor->size || tensor->buffer)
            continue;
        TRY(check(client,
                  gred_shared_alloc(client, (uint64_t)gred_tensor_bytes(tensor), &tensor->buffer)));
        tensor->data = gred_buffer_data(tensor->buffer);
        TRY(inputs_load(&work->inputs, &work->problem, role));
    }
    return 0;
}

/* Neither file is replaced until both are safe. */
static int save(struct computation *work)
{
    for (int role = ROLE_OUT; role < ROLE_COUNT; role++) {
        if (!work->paths[role])
            continue;
        TRY(npy_write(&work->files[role], &work->problem.tensors[role]));
        TRY(output_file_sync(&work->files[role]));
    }
    for (int role = ROLE_OUT; role < ROLE_COUNT; role++)
        if (work->paths[role])
            TRY(output_file_commit(&work->files[role]));
    return 0;
}

static const gred_tensor *to_print(const struct computation *work, enum role role)
{
    const gred_tensor *tensor = &work->problem.tensors[role];

    return tensor->size && !work->paths[role] ? tensor : NULL;
}

static void print_member(const char *name, const gred_tensor *tensor)
{
    if (!tensor)
        return;
    printf(", \"%s\": ", name);
    print_tensor_json(tensor);
}

/* The numbers bypass jansson, which would hold them all and print 17 digits of each. */
static int print_as_json(const struct computation *work)
{
    const gred_tensor *out = &work->problem.tensors[ROLE_OUT];
    json_t *about =
        json_pack("{s:s, s:s*, s:s, s:o, s:s, s:I, s:I}", "op", gred_op_name(work->problem.job.op),
                  "tensor", work->inputs.roles[ROLE_X].name, "dtype", gred_dtype_name(out->dtype),
                  "shape", shape_json(out), "device", device_name(work->report.device), "queued_ns",
                  (json_int_t)work->report.queued_ns, "run_ns", (json_int_t)work->report.run_ns);

    if (!about)
        return fail_no_memory();
    putchar('{');
    json_dumpf(about, stdout, JSON_EMBED | JSON_ENSURE_ASCII);
    json_decref(about);
    print_member("values", to_print(work, ROLE_OUT));
    print_member("indices", to_print(work, ROLE_INDICES));
    puts("}");
    return 0;
}

static int print_as_text(const struct computation *work)
{
    const gred_tensor *values = to_print(work, ROLE_OUT), *indices = to_print(work, ROLE_INDICES);

    if (values)
        print_tensor(values, indices);
    else if (indices)
        print_tensor(indices, NULL);
    return 0;
}

static int compute(struct computation *work, const struct arguments *arguments,
                   struct session *session)
{
    struct problem *problem = &work->problem;
    gred_explanation explanation;

    TRY(problem_from_arguments(problem, find_op(arguments->words[0]), arguments));
    TRY(choose_paths(work, arguments));
    TRY(inputs_open(&work->inputs, problem, arguments->words + 1, arguments->word_count - 1));
    TRY(add_old_output(work, arguments));
    TRY(session_open(session, arguments));
    TRY(problem_explain(problem, session->client, &explanation));
    for (int role = ROLE_OUT; role < ROLE_COUNT; role++)
        if (work->paths[role])
            TRY(output_file_open(&work->files[role], work->paths[role]));
    TRY(load(work, session->client));

    gred_job job = problem_job(problem);

    TRY(check(session->client, gred_run(session->client, &job, &work->report)));
    TRY(save(work));
    return arguments->json ? print_as_json(work) : print_as_text(work);
}

int compute_command(const struct arguments *arguments, struct session *session)
{
    struct computation work = {.inputs = {.arguments = arguments, .session = session},
                               .report.size = sizeof work.report};
    int code = compute(&work, arguments, session);

    for (int role = ROLE_OUT; role < ROLE_COUNT; role++)
        output_file_close(&work.files[role]);
    inputs_close(&work.inputs);
    return code;
}
