/* gpureduce diff A B: like stats, it goes on after what cannot be read, and fails at the end. */
#include "client/cli/commands/commands.h"
#include "client/cli/jobs/pairing.h"
#include "client/cli/jobs/pairs.h"
#include "client/cli/jobs/streamed.h"
#include "client/cli/output/differences.h"
#include "client/cli/output/report.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

#define FOUND_DIFFERENCES 1 /* the exit code */

struct diff {
    const struct arguments *arguments;
    struct session *session;
    struct inputs published;
    struct survey survey;
    struct catalogue sides[SIDES];
    struct pairing pairing;
    struct report report;
    gred_buffer *ring; /* see streamed_run() */
    uint64_t done_bytes;
};

/* ---- Opening ---- */

static int open_side(struct diff *diff, int side)
{
    const char *word = diff->arguments->words[1 + side];
    gred_role role = side == SIDE_A ? GRED_ROLE_X : GRED_ROLE_Y;

    if (*word != PUBLISHED_MARK)
        return catalogue_open(&diff->sides[side], &diff->survey, word);
    TRY(input_open(&diff->published, role, word, &diff->survey.options));
    return catalogue_take_published(&diff->sides[side], &diff->published.roles[role]);
}

static const struct tensor_file *first_file(const struct catalogue *side)
{
    static const struct tensor_file none;

    return side->file_count ? side->files[0] : &none;
}

static int open_sides(struct diff *diff)
{
    char *const *words = diff->arguments->words + 1;

    if (diff->arguments->word_count != 1 + SIDES)
        return fail(EX_USAGE, "diff takes two files or folders, A and B, but got %d",
                    diff->arguments->word_count - 1);
    if (is_standard_input(words[SIDE_A]) && is_standard_input(words[SIDE_B]))
        return fail(EX_USAGE, "the standard input can be read only once");
    diff->survey.options.is_paired = true;
    for (int side = 0; side < SIDES; side++) {
        size_t errors = json_array_size(diff->survey.errors);

        TRY(open_side(diff, side));
        if (!diff->sides[side].count && json_array_size(diff->survey.errors) == errors)
            TRY(survey_go_on_after(
                &diff->survey, fail(EX_DATAERR, "%s: it holds no numeric tensors", words[side])));
    }
    if (!diff->sides[SIDE_A].count || !diff->sides[SIDE_B].count)
        return survey_conclude(&diff->survey);

    const struct tensor_file *a = first_file(&diff->sides[SIDE_A]),
                             *b = first_file(&diff->sides[SIDE_B]);

    TRY(pairs_check_files(&diff->arguments->file, a, b));
    return a->is_table || b->is_table ? 0
                                      : refuse_table_options(&diff->arguments->file, words[SIDE_A]);
}

/* ---- Comparing ---- */

/* Text cannot tell a vector from one column or one line, so the other side's rank decides. */
static gred_tensor fitted(const struct item *item, const struct item *other, gred_tensor view)
{
    int64_t count = element_count(&view);

    if (item->is_table && other->view.rank < TABLE_RANK &&
        (other->view.rank ? view.shape[ROWS] == 1 || view.shape[COLUMNS] == 1 : count == 1))
        return gred_dense(view.dtype, other->view.rank, &count, view.data);
    return view;
}

static bool has_one_shape(const struct pair *pair)
{
    const struct item *a = pair->items[SIDE_A], *b = pair->items[SIDE_B];
    gred_tensor x = fitted(a, b, a->view), y = fitted(b, a, b->view);

    return x.rank == y.rank && memcmp(x.shape, y.shape, (size_t)x.rank * sizeof *x.shape) == 0;
}

/* Of both sides, for the progress bar. */
static uint64_t bytes_to_read(const struct pair *pair)
{
    const struct item *a = pair->items[SIDE_A], *b = pair->items[SIDE_B];

    if (!a || !b || !has_one_shape(pair))
        return 0;
    return (uint64_t)element_count(&a->view) *
           (gred_dtype_size(a->view.dtype) + gred_dtype_size(b->view.dtype));
}

static int compare_loaded(struct diff *diff, struct pair *pair, const struct input *inputs)
{
    const struct item *a = pair->items[SIDE_A], *b = pair->items[SIDE_B];
    gred_tensor x = fitted(a, b, inputs[SIDE_A].view), y = fitted(b, a, inputs[SIDE_B].view);
    gred_tensor out = gred_dense(GRED_COMPARISON, 0, NULL, &pair->comparison);
    struct windowed windowed = {{inputs[SIDE_A].elements.region, inputs[SIDE_B].elements.region},
                                diff->done_bytes,
                                bytes_to_read(pair)};
    gred_job job = diff->arguments->job;

    job.op = GRED_COMPARE;
    job.x = &x;
    job.y = &y;
    job.out = &out;

    int code = streamed_run(diff->session->client, &job, &windowed, &diff->ring);

    if (code)
        return fail(code, "%s of %s and %s: %s", pair->name, a->path, b->path, failure_message());
    for (int side = 0; side < SIDES; side++)
        TRY(input_confirm(&inputs[side]));
    pair->whole = gred_dense(x.dtype, x.rank, x.shape, NULL);
    pair->verdict = pair->comparison.mismatches ? DIFFERENT : SAME;
    return 0;
}

/* A tensor that is refused is loaded even without a partner, since that gives the reason. */
static int judge(struct diff *diff, struct pair *pair)
{
    const struct item *a = pair->items[SIDE_A], *b = pair->items[SIDE_B];
    bool is_paired = a && b && has_one_shape(pair);
    struct input inputs[SIDES] = {0};
    int code = 0;

    for (int side = 0; side < SIDES && !code; side++)
        if (pair->items[side] && (is_paired || pair->items[side]->is_refused))
            code = catalogue_load(&diff->sides[side], pair->items[side], &inputs[side]);
    if (!code && is_paired)
        code = compare_loaded(diff, pair, inputs);
    else if (!code)
        pair->verdict = a && b ? OTHER_SHAPE : a ? ONLY_IN_A : ONLY_IN_B;
    for (int side = 0; side < SIDES; side++)
        region_close(&inputs[side].elements.copy);
    return code;
}

static int judge_all(struct diff *diff)
{
    struct pair *pairs = diff->pairing.pairs, *end = pairs + diff->pairing.count;
    uint64_t total = 0;

    for (const struct pair *pair = pairs; pair < end; pair++)
        total += bytes_to_read(pair);
    progress_begin("diff", total);
    for (struct pair *pair = pairs; pair < end; pair++) {
        TRY(survey_go_on_after(&diff->survey, judge(diff, pair)));
        diff->done_bytes += bytes_to_read(pair);
    }
    progress_begin(NULL, 0);
    return 0;
}

/* Has the daemon check the tolerances and the device once, and not for each pair. */
static int check_options(struct diff *diff)
{
    struct problem problem = {.job = diff->arguments->job};
    gred_explanation explanation;

    problem.job.op = GRED_COMPARE;
    problem.tensors[GRED_ROLE_X] = problem.tensors[GRED_ROLE_Y] =
        gred_dense(GRED_F32, 0, NULL, NULL);
    TRY(session_open(diff->session, diff->arguments));
    return problem_explain(&problem, diff->session->client, &explanation);
}

static int run(struct diff *diff)
{
    const struct arguments *arguments = diff->arguments;
    struct report *report = &diff->report;

    TRY(report_open(report, arguments));
    TRY(open_sides(diff));
    TRY(pairing_make(&diff->pairing, diff->sides, arguments));
    if (!diff->pairing.count) {
        TRY(survey_conclude(&diff->survey));
        return survey_refuse_pattern(arguments->match);
    }
    TRY(check_options(diff));
    TRY(judge_all(diff));

    struct differences differences = differences_of(&diff->pairing, arguments);

    differences.passed_over = diff->survey.passed_over;
    differences.errors = diff->survey.errors;
    if (report_is_wanted(report, !differences.errors)) {
        TRY(differences_print(&differences, report->format, report->stream));
        TRY(report_finish(report));
    }
    TRY(survey_conclude(&diff->survey));
    if (differences_are_none(&differences))
        return 0;
    return fail(FOUND_DIFFERENCES, "%s and %s differ", arguments->words[1], arguments->words[2]);
}

int diff_command(const struct arguments *arguments, struct session *session)
{
    struct diff diff = {arguments, session,
                        .published = {.arguments = arguments, .session = session},
                        .survey = {.options = arguments->file, .needs_all_numbers = true}};
    int code = run(&diff);

    report_close(&diff.report);
    pairing_free(&diff.pairing);
    for (int side = 0; side < SIDES; side++)
        catalogue_close(&diff.sides[side]);
    survey_close(&diff.survey);
    inputs_close(&diff.published);
    return code;
}
