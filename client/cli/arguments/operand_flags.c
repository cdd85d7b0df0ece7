#include "client/cli/arguments/operand_flags.h"

/* Whatever is left out here comes from the library's table. */
static const struct operand_flag wording[GRED_MAX_ROLES] = {
    [GRED_ROLE_WHERE] = {.help = "a mask: leave out the elements where it is false"},
    [GRED_ROLE_WEIGHTS] = {.help = "a weight for each element"},
    [GRED_ROLE_OFFSETS] = {.help = "where each group begins, and where the last one ends"},
    [GRED_ROLE_LABELS] = {.help = "the group at each position, as a number or a name"},
    [GRED_ROLE_TEMPERATURES] = {"temperature", "T|FILE",
                                "divide the logits by T, or by a T for each row"},
    [GRED_ROLE_Q] = {NULL, "LIST|FILE", "up to 64 numbers from 0 to 1, as in 0.1,0.5,0.9"},
    [GRED_ROLE_EDGES] = {"bins", "N|LIST|FILE", "so many equal bins (default: 10), or their edges"},
};

struct operand_flag operand_flag_of(gred_role role)
{
    const gred_role_info *info = gred_role_describe(role);

    if (!info || info->is_output || !(info->is_optional || info->reach == GRED_LIST))
        return (struct operand_flag){0};

    struct operand_flag flag = wording[role];

    return (struct operand_flag){flag.name ? flag.name : info->name,
                                 flag.value_name ? flag.value_name : "FILE",
                                 flag.help ? flag.help : info->label};
}

const gred_option_info *operand_flag_option(gred_role role)
{
    const char *name = operand_flag_of(role).name;
    const gred_option_info *option;

    for (int i = 0; name && (option = gred_option_describe(i)); i++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

bool op_takes(gred_op op, gred_role role)
{
    const gred_role_info *operand;

    for (int i = 0; (operand = gred_op_operand(op, i)); i++)
        if (operand->role == role)
            return true;
    return false;
}
