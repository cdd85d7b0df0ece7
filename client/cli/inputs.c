#include "inputs.h"

#include "failure.h"

int inputs_add(struct inputs *inputs, struct problem *problem, enum role role,
               const char *specification)
{
    TRY(tensor_file_choose(&inputs->files[role], specification, &inputs->tensors[role]));
    problem->tensors[role] = inputs->tensors[role]->view;
    return 0;
}

int inputs_open(struct inputs *inputs, struct problem *problem, char *const *words, int count)
{
    bool backward = op_is_backward(problem->job.op);

    if (count != (backward ? 2 : 1))
        return fail(EX_USAGE, "%s takes %s, but got %d", gred_op_name(problem->job.op),
                    backward ? "two files, Y and DY" : "one file", count);
    TRY(inputs_add(inputs, problem, ROLE_X, words[0]));
    return backward ? inputs_add(inputs, problem, ROLE_DY, words[1]) : 0;
}

void inputs_close(struct inputs *inputs)
{
    for (int role = 0; role < ROLE_COUNT; role++)
        tensor_file_close(&inputs->files[role]);
}
