/* CSV and its kin, as spreadsheets save them: a matrix, perhaps with names on both axes. */
#ifndef CLI_CSV_H
#define CLI_CSV_H

#include "client/cli/formats/tensor_file.h"

/* Whether it begins like text. */
bool csv_recognise(const struct region *contents);

/* Reads all the text twice: to learn what each column holds, and then for the numbers. */
format_reader csv_read;

#endif
