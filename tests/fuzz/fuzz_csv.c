/*
 * Any text as a table. A first byte of 0x80 or more chooses options, a bit for each.
 * If it is 0x80 itself, the next two choose the operand that the table is, and its sides.
 */
#include "client/cli/formats/csv.h"
#include "reading.h"

static void choose_operands(struct file_options *options, unsigned role, unsigned columns)
{
    static const struct table_request tables[] = {{0},
                                                  {"where", .dtype = GRED_BOOL},
                                                  {"weights", .dtype = GRED_F64},
                                                  {"labels", NULL, GRED_I64, GROUPS_BY_LABEL}};
    static const char *const names[] = {"1", "2", "k", "2-"};
    static struct table_request sides[3];

    options->table = tables[role & 3];
    options->matrix_rows = role >> 2 & 7;
    options->list_rows = role >> 5;
    if (options->table.flag)
        return;
    sides[0] = (struct table_request){"by", names[columns & 3], GRED_I64,
                                      role & 4 ? GROUPS_BY_LABEL : GROUPS_BY_NAME};
    sides[1] = (struct table_request){"weights", names[columns >> 2 & 3], GRED_F64, NOT_GROUPS};
    sides[2] = (struct table_request){"where", names[columns >> 4 & 3], GRED_BOOL, NOT_GROUPS};
    options->sides = sides;
    options->side_count = columns >> 6;
    options->columns = role & 8 ? "1-" : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned bits = size && *data & 0x80 ? *data : 0;
    struct file_options options = {
        .separator = bits & 1 ? ";" : NULL,
        .decimal = bits & 2 ? "comma" : NULL,
        .header = (const char *[]){NULL, "none", "1", "3"}[bits >> 2 & 3],
        .skip = bits & 16 ? "2,5-6" : NULL,
        .columns = bits & 32 ? "a,3-" : NULL,
        .dtype = bits & 64 ? GRED_I64 : GRED_DTYPE_DEFAULT,
    };
    size_t taken = bits == 0x80 && size >= 3 ? 3 : !!bits;

    if (taken == 3)
        choose_operands(&options, data[1], data[2]);
    check_reader(csv_read, "x.csv", &options, data + taken, size - taken);
    return 0;
}
