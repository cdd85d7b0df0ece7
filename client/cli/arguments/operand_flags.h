/*
 * The inputs that a flag names: each one in the library's table of roles that is optional or a
 * list. All others are given by position.
 */
#ifndef CLI_OPERAND_FLAGS_H
#define CLI_OPERAND_FLAGS_H

#include <gpureduce.h>
#include <stdbool.h>

struct operand_flag {
    const char *name; /* NULL if the role has no flag */
    const char *value_name, *help;
};

struct operand_flag operand_flag_of(gred_role role);

/* The option whose flag the role shares, to give each row a value of its own; or NULL. */
const gred_option_info *operand_flag_option(gred_role role);

bool op_takes(gred_op op, gred_role role);

#endif
