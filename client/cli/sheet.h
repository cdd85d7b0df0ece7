/* CSV and its kin, as spreadsheets save them: a matrix, perhaps with names on both axes. */
#ifndef CLI_SHEET_H
#define CLI_SHEET_H

#include "tensor_file.h"

/* Whether it begins like text. */
bool sheet_recognise(const struct region *contents);

/* Reads all the text twice: to learn what each column holds, and then for the numbers. */
format_reader sheet_read;

#endif
