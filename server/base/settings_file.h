/* The syntax of the configuration file. */
#ifndef GRED_SETTINGS_FILE_H
#define GRED_SETTINGS_FILE_H

#include "lib/error.h"

struct settings;

typedef gred_status settings_setter(struct settings *settings, const char *name, const char *value,
                                    struct gred_error *error);

/* Calls `set` for each `name = value`. The error names the line of the first mistake. */
gred_status settings_file_read(const char *path, settings_setter *set, struct settings *settings,
                               struct gred_error *error);

#endif
