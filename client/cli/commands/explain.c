/* gpureduce explain: what a job would give and cost, from file headers or from a bare shape. */
#include "client/cli/commands/commands.h"
#include "client/cli/jobs/defaults.h"
#include "client/cli/jobs/operands.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/suggest.h"

static int take_shape(struct inputs *inputs, struct problem *problem)
{
    const struct arguments *arguments = inputs->arguments;
    const struct file_options *options = &arguments->file;
    gred_tensor *x = &problem->tensors[GRED_ROLE_X];

    if (!options->shape)
        return fail(EX_USAGE, "explain needs a file, or --shape as in --shape 64x2048x7x7");
    TRY(parse_shape("shape", options->shape, "x,", options->dtype ? options->dtype : GRED_F32, x));
    x->layout = arguments->layout;
    return operands_sketch(inputs, problem, arguments->word_count > 2 ? arguments->words[2] : NULL);
}

static int take_inputs(struct inputs *inputs, struct problem *problem)
{
    const struct arguments *arguments = inputs->arguments;

    if (operands_are_shapes(problem->job.op, arguments->words + 2, arguments->word_count - 2))
        TRY(take_shape(inputs, problem));
    else if (arguments->layout)
        return fail(EX_USAGE, "--layout goes with --shape and no file; a file has its own");
    else
        TRY(operands_open(inputs, problem, arguments->words + 2, arguments->word_count - 2));
    TRY(defaults_check_range(inputs));
    TRY(session_open(inputs->session, arguments));
    return defaults_count_groups(inputs, problem);
}

/* Explains again, with the outputs in `layout`. A tag such as nChw16c needs all its axes kept. */
static int lay_out_outputs(struct problem *problem, const char *layout, gred_client *client,
                           gred_explanation *explanation)
{
    gred_tensor *out = &problem->tensors[GRED_ROLE_OUT],
                *indices = &problem->tensors[GRED_ROLE_INDICES];

    out->layout = layout;
    if (gred_tensor_bytes(out) < 0) {
        *out = *indices = (gred_tensor){0};
        problem->keepdims = true;
        TRY(problem_explain(problem, client, explanation));
    }
    out->layout = indices->layout = layout;
    return problem_explain(problem, client, explanation);
}

static void print_view(const char *label, const gred_tensor *tensor)
{
    if (!tensor->size)
        return;
    printf("%-10s %s %s%s%s (%s)\n", label, gred_dtype_name(tensor->dtype),
           shape_phrase(tensor).text, tensor->layout ? " " : "",
           tensor->layout ? tensor->layout : "",
           bytes_phrase((uint64_t)gred_tensor_bytes(tensor)).text);
}

static int print_as_text(const struct problem *problem, const gred_explanation *explanation)
{
    static const char *const labels[GRED_MAX_ROLES] = {
        [GRED_ROLE_X] = "input", [GRED_ROLE_OUT] = "output"};
    const gred_role_info *role;
    const char *label = "plan";

    printf("%-11s%s\n", "operator", gred_op_name(problem->job.op));
    for (int i = 0; (role = gred_op_operand(problem->job.op, i)); i++)
        print_view(labels[role->role] ? labels[role->role] : role->name,
                   &problem->tensors[role->role]);
    printf("%-11s%s\n", "device", device_name(explanation->device));
    printf("%-11s%s\n", "workspace", bytes_phrase(explanation->workspace_bytes).text);
    printf("%-11s%u\n", "passes", explanation->passes);
    for (const char *line = explanation->plan; *line; label = "") {
        int length = (int)strcspn(line, "\n");

        printf("%-11s%.*s\n", label, length, line);
        line += length + (line[length] == '\n');
    }
    return 0;
}

static int print_as_json(const struct problem *problem, const gred_explanation *explanation)
{
    const gred_tensor *out = &problem->tensors[GRED_ROLE_OUT];

    return print_json(json_pack(
        "{s:s, s:s, s:o, s:I, s:s, s:I, s:i, s:s}", "op", gred_op_name(problem->job.op),
        "out_dtype", gred_dtype_name(out->dtype), "out_shape", shape_json(out), "out_bytes",
        (json_int_t)gred_tensor_bytes(out), "device", device_name(explanation->device),
        "workspace_bytes", (json_int_t)explanation->workspace_bytes, "passes",
        (int)explanation->passes, "plan", explanation->plan));
}

int explain_command(const struct arguments *arguments, struct session *session)
{
    gred_op op = arguments->word_count > 1 ? find_op(arguments->words[1]) : GRED_OP_NONE;
    struct problem problem;
    gred_explanation explanation;

    if (op == GRED_OP_NONE) {
        struct suggestion suggestion = {.typed =
                                            arguments->word_count > 1 ? arguments->words[1] : ""};

        suggest_op(&suggestion);
        return fail(EX_USAGE, "explain needs an operator first%s",
                    suggestion_phrase(&suggestion, "", "; 'gpureduce --help' lists them").text);
    }
    TRY(problem_from_arguments(&problem, op, arguments));

    struct inputs inputs = {.arguments = arguments, .session = session};
    int code = take_inputs(&inputs, &problem);

    inputs_close(&inputs);
    TRY(code);
    for (int role = 0; role < GRED_MAX_ROLES; role++)
        problem.tensors[role].data = NULL;
    TRY(problem_explain(&problem, session->client, &explanation));
    if (arguments->out_layout)
        TRY(lay_out_outputs(&problem, arguments->out_layout, session->client, &explanation));
    return (arguments->json ? print_as_json : print_as_text)(&problem, &explanation);
}
