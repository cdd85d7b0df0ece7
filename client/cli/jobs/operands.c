#include "client/cli/jobs/operands.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/arguments/operand_flags.h"
#include "client/cli/formats/csv_cell.h"
#include "client/cli/jobs/fitting.h"
#include "client/cli/jobs/pairs.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

#define USUAL_BINS "10"
#define TENSOR_EXTENSIONS "npy,npz,safetensors,json,csv,tsv,txt"

/* What a flag says of one role, or a word of the input that is paired with x. */
struct operand {
    const gred_role_info *role;
    const char *flag, *value; /* the former is NULL for such a word */
    const char *member;       /* of the input's file, if the value may name one */
    bool is_numbers, by_name;
    size_t side; /* the number of its request, if it has a member */
};

struct operands {
    struct operand list[GRED_MAX_ROLES], paired;
    struct table_request sides[MAX_TABLE_SIDES];
    size_t count, side_count;
};

/* ---- What a value means ---- */

/* One number alone is of no use as a mask, weights or groups, so there it names a column. */
static bool is_numbers(const gred_role_info *role, const char *value)
{
    if (operand_flag_option(role->role) || (role->is_optional && !strchr(value, ',')))
        return false;
    for (const char *rest = value;;) {
        size_t length = strcspn(rest, ",");
        struct phrase item = phrase_of("%.*s", (int)length, rest);

        if (!is_real(item.text) && !(role->usual_dtype == GRED_BOOL && cell_truth(item.text) >= 0))
            return false;
        if (!rest[length])
            return true;
        rest += length + 1;
    }
}

static bool looks_like_path(const char *value)
{
    struct phrase path = phrase_of("%.*s", (int)strcspn(value, ":"), value);
    const char *dot = strrchr(path.text, '.');

    return *value == '/' || starts_with(value, "./") || starts_with(value, "../") ||
           (dot && cell_is_one_of(dot + 1, TENSOR_EXTENSIONS));
}

static bool exists(const char *path)
{
    return strcmp(path, "-") == 0 || access(path, F_OK) == 0;
}

/* It is NAME in :NAME, in INPUT:NAME, and in a NAME that is no file. */
static int find_member(struct operand *operand, const char *input)
{
    const char *value = operand->value;
    char *path = tensor_file_path(value), *own = tensor_file_path(input);
    int code = path && own ? 0 : fail_no_memory();

    if (code || *value == ':')
        operand->member = value + 1;
    else if (!exists(path))
        operand->member = looks_like_path(value) ? NULL : value;
    else if (strcmp(path, own) == 0 && value[strlen(path)])
        operand->member = value + strlen(path) + 1;
    else if (strcmp(path, "-") == 0 && strcmp(own, "-") == 0)
        code = fail(EX_USAGE,
                    "--%s: the standard input can be read only once; name a part of it, "
                    "as in -:NAME",
                    operand->flag);
    free(path);
    free(own);
    return code;
}

static struct table_request request_for(const struct operand *operand)
{
    gred_dtype usual = operand->role->usual_dtype;
    enum grouping grouping = operand->by_name ? GROUPS_BY_NAME : GROUPS_BY_LABEL;

    return (struct table_request){operand->flag, operand->member,
                                  usual == GRED_BOOL || usual == GRED_I64 ? usual : GRED_F64,
                                  operand->role->role == GRED_ROLE_LABELS ? grouping : NOT_GROUPS};
}

static int list_operand(struct operands *operands, const struct arguments *arguments, gred_op op,
                        const gred_role_info *role, const char *input)
{
    bool by_name = role->role == GRED_ROLE_LABELS && arguments->by;
    struct operand operand = {role, by_name ? "by" : operand_flag_of(role->role).name,
                              by_name ? arguments->by : arguments->operands[role->role],
                              .by_name = by_name, .side = operands->side_count};

    if (!op_takes(op, role->role))
        return operand.value
                   ? fail(EX_USAGE, "%s has no option --%s", gred_op_name(op), operand.flag)
                   : 0;
    if (!operand.value && role->role == GRED_ROLE_EDGES)
        operand.value = USUAL_BINS;
    if (!operand.value)
        return role->is_optional ? 0
                                 : fail(EX_USAGE, "%s needs --%s: %s", gred_op_name(op),
                                        operand.flag, operand_flag_of(role->role).help);
    if (by_name)
        operand.member = operand.value;
    else if (!(operand.is_numbers = is_numbers(role, operand.value)) &&
             *operand.value != PUBLISHED_MARK && input)
        TRY(find_member(&operand, input));
    if (operand.member)
        operands->sides[operands->side_count++] = request_for(&operand);
    operands->list[operands->count++] = operand;
    return 0;
}

/* `input` is NULL if there is no file. */
static int list_operands(struct operands *operands, const struct arguments *arguments, gred_op op,
                         const char *input)
{
    operands->count = operands->side_count = 0;
    if (!!arguments->by + !!arguments->operands[GRED_ROLE_LABELS] +
            !!arguments->operands[GRED_ROLE_OFFSETS] >
        1)
        return fail(EX_USAGE, "a job takes only one of --by, --labels and --offsets");
    for (gred_role role = 0; gred_role_describe(role); role++)
        if (operand_flag_of(role).name)
            TRY(list_operand(operands, arguments, op, gred_role_describe(role), input));
    return 0;
}

/* Unlike a flag's value, it opens the input's file again, so that it gets the names in it. */
static int list_paired(struct operands *operands, const gred_role_info *role, char *const *words,
                       const struct file_options *options)
{
    const char *word = words[1];
    struct operand *operand = &operands->paired;

    *operand = (struct operand){role, .value = word, .side = operands->side_count};
    if (is_standard_input(words[0]) && is_standard_input(word)) {
        if (!word[1])
            return fail(EX_USAGE, "the standard input can be read only once; name two parts of it, "
                                  "as in -:A -:B");
        operand->member = word + 2;
    } else if (!exists(word)) {
        operand->member = *word == ':' ? word + 1 : NULL;
        operand->is_numbers = is_numbers(role, word);
    }
    if (operand->member)
        operands->sides[operands->side_count++] = (struct table_request){
            .columns = operand->member,
            .dtype = options->dtype && !options->shape ? options->dtype : GRED_F64};
    return 0;
}

/* ---- Opening one ---- */

static int append_number(struct region *numbers, gred_dtype dtype, const char *text)
{
    union {
        double real;
        int64_t integer;
        uint8_t truth;
    } number;

    if (dtype == GRED_BOOL && cell_truth(text) < 0)
        return fail(EX_USAGE, "'%s' is not true, false, 1 or 0", text);
    if (dtype == GRED_BOOL)
        number.truth = (uint8_t)cell_truth(text);
    else
        TRY(dtype == GRED_I64
                ? parse_integer("an entry", text, INT64_MIN, INT64_MAX, &number.integer)
                : parse_real("an entry", text, &number.real));
    return region_append(numbers, &number, gred_dtype_size(dtype));
}

static int take_numbers(struct input *input, const struct operand *operand)
{
    gred_dtype dtype = request_for(operand).dtype;
    int64_t count = 0;

    for (char *rest = strdupa(operand->value); rest; count++)
        TRY(append_number(&input->made, dtype, strsep(&rest, ",")));
    TRY(region_seal(&input->made));
    input->view = gred_dense(dtype, count > 1, &count, input->made.data);
    return 0;
}

/* The edges get their values later, since those may depend on the data. */
static int take_bins(struct input *input, const char *value)
{
    int64_t count;

    TRY(parse_integer("the number of bins", value, 1, GRED_MAX_BINS, &count));
    count++;
    input->view = gred_dense(GRED_F64, 1, &count, NULL);
    input->is_sketch = true;
    return 0;
}

static bool is_shape(const char *value)
{
    return isdigit((unsigned char)*value) && !value[strspn(value, "0123456789x")];
}

/* The options that describe one table's lines and columns go to the input, if that is a table. */
static int open_file(struct inputs *inputs, const struct problem *problem,
                     const struct operand *operand)
{
    const struct file_options *given = &inputs->arguments->file;
    struct file_options options = {.separator = given->separator, .decimal = given->decimal};

    if (!inputs_begin_with_table(inputs)) {
        options = *given;
        options.shape = NULL;
        options.dtype = GRED_DTYPE_DEFAULT;
    }
    options.table = request_for(operand);
    fitting_expect_rows(problem, operand->role, &options);

    int code = input_open(inputs, operand->role->role, operand->value, &options);

    if (code == EX_NOINPUT && !looks_like_path(operand->value) &&
        *operand->value != PUBLISHED_MARK &&
        (!operand->role->is_optional || operand_flag_option(operand->role->role)))
        return fail(EX_USAGE, "'%s' is neither %s nor a file", operand->value,
                    operand->role->is_optional ? "a number" : "a list of numbers");
    return code;
}

static int open_operand(struct inputs *inputs, const struct problem *problem,
                        const struct operand *operand)
{
    const struct input *x = &inputs->roles[GRED_ROLE_X];
    struct input *input = &inputs->roles[operand->role->role];
    const struct stored_tensor *member;

    if (x->is_sketch && operand->role->is_optional && is_shape(operand->value) &&
        !operand->member) {
        input->is_sketch = true;
        return parse_shape("the shape", operand->value, "x", operand->role->usual_dtype,
                           &input->view);
    }
    if (operand->is_numbers && operand->role->role == GRED_ROLE_EDGES &&
        !strchr(operand->value, ','))
        return take_bins(input, operand->value);
    if (operand->is_numbers)
        return take_numbers(input, operand);
    if (operand->member && x->file.is_table) {
        input_take(input, &x->file, &x->file.sides[operand->side].tensor);
        return 0;
    }
    if (operand->by_name)
        return fail(EX_USAGE, "the input is not a table; name a file or tensor with --labels");
    if (operand->member && x->stored && x->name) {
        TRY(tensor_file_choose(&x->file, operand->member, &member));
        input_take(input, &x->file, member);
        return 0;
    }
    if (operand->member && operand->member != operand->value)
        return fail(EX_USAGE, "the input has no columns or named tensors, so no '%s'",
                    operand->member);
    return operand->flag ? open_file(inputs, problem, operand)
                         : pairs_open_file(inputs, operand->role, operand->value);
}

static int open_operands(struct inputs *inputs, struct problem *problem,
                         const struct operands *operands)
{
    bool has_table = false;

    for (size_t i = 0; i < operands->count; i++) {
        const struct operand *operand = &operands->list[i];
        int code = open_operand(inputs, problem, operand);

        if (!code)
            code = fitting_place(inputs, problem, operand->role);
        if (code)
            return fail(code, "--%s: %s", operand->flag, failure_message());
        has_table |= inputs->roles[operand->role->role].file.is_table;
    }
    return has_table || inputs->roles[GRED_ROLE_X].is_sketch ? 0
                                                             : inputs_check_table_options(inputs);
}

/* ---- All of a job's inputs ---- */

static int refuse_count(gred_op op, int count)
{
    const char *names = gred_op_describe(op)->inputs, *last = names ? strrchr(names, ' ') : NULL;

    if (!last)
        return fail(EX_USAGE, "%s takes one file, but got %d", gred_op_name(op), count);
    return fail(EX_USAGE, "%s takes %s files, %.*s and%s, but got %d", gred_op_name(op),
                op_input(op, 2) ? "several" : "two", (int)(last - names), names, last, count);
}

/* Groups are of rows. And one column is a list: nobody means the softmax of each of its cells. */
static void choose_axis_of_table(const struct arguments *arguments, const gred_tensor *x,
                                 gred_job *job)
{
    bool is_grouped = arguments->by || arguments->operands[GRED_ROLE_LABELS] ||
                      arguments->operands[GRED_ROLE_OFFSETS];

    if (job->axis_count == GRED_AXES_DEFAULT &&
        (is_grouped || (x->shape[COLUMNS] == 1 && gred_op_describe(job->op)->last_axis))) {
        job->axis_count = 1;
        job->axes[0] = ROWS;
    }
}

static int open_by_position(struct inputs *inputs, struct problem *problem,
                            const gred_role_info *role, const char *word)
{
    struct file_options by_row = {.table.dtype = role->holds_indices ? GRED_I64 : 0};

    TRY(input_open(inputs, role->role, word,
                   role->reach == GRED_EACH_ROW ? &by_row : &inputs->arguments->file));
    return fitting_place(inputs, problem, role);
}

int operands_open(struct inputs *inputs, struct problem *problem, char *const *words, int count)
{
    const struct arguments *arguments = inputs->arguments;
    struct file_options options = arguments->file;
    struct input *x = &inputs->roles[GRED_ROLE_X];
    gred_op op = problem->job.op;
    const gred_role_info *paired = op_paired_input(op);
    struct operands operands;

    if (!op_input(op, count - 1) || op_input(op, count))
        return refuse_count(op, count);
    TRY(list_operands(&operands, arguments, op, words[0]));
    if (paired)
        TRY(list_paired(&operands, paired, words, &options));
    options.is_paired = paired;
    options.sides = operands.sides;
    options.side_count = operands.side_count;

    int code = input_open(inputs, GRED_ROLE_X, words[0], &options);

    x->file.options.sides = NULL;
    TRY(code);
    TRY(fitting_check_type(x, op, GRED_ROLE_X, x->view.dtype));
    problem->tensors[GRED_ROLE_X] = x->view;
    if (paired) {
        const struct input *other = &inputs->roles[paired->role];

        TRY(open_operand(inputs, problem, &operands.paired));
        TRY(fitting_check_type(other, op, paired->role, other->view.dtype));
        TRY(pairs_place(inputs, problem, paired));
        return open_operands(inputs, problem, &operands);
    }
    if (x->file.is_table)
        choose_axis_of_table(arguments, &x->view, &problem->job);
    if (x->file.is_table && arguments->by && problem_reduced_axes(problem) != 1U << ROWS)
        return fail(EX_USAGE, "--by groups the rows of a table, so --axis can only be 0");
    for (int i = 1; i < count; i++)
        TRY(open_by_position(inputs, problem, op_input(op, i), words[i]));
    return open_operands(inputs, problem, &operands);
}

bool operands_are_shapes(gred_op op, char *const *words, int count)
{
    return count == 0 || (count == 1 && op_paired_input(op) && is_shape(words[0]));
}

int operands_sketch(struct inputs *inputs, struct problem *problem, const char *paired_shape)
{
    gred_tensor *tensors = problem->tensors;
    struct operands operands;

    inputs->roles[GRED_ROLE_X].is_sketch = true;
    TRY(fitting_check_type(&inputs->roles[GRED_ROLE_X], problem->job.op, GRED_ROLE_X,
                           tensors[GRED_ROLE_X].dtype));
    problem_add_sample_inputs(problem);
    if (paired_shape)
        TRY(parse_shape("the second shape", paired_shape, "x", tensors[GRED_ROLE_X].dtype,
                        &tensors[op_paired_input(problem->job.op)->role]));
    TRY(list_operands(&operands, inputs->arguments, problem->job.op, NULL));
    return open_operands(inputs, problem, &operands);
}
