#include "kernels/gpu/tuning.h"

#include <stdlib.h>

#include "lib/util.h"

#define DEFAULT(name, value, ...) .name = (value),
#define KNOB(name, value, ...) {#name, offsetof(struct gpu_tuning, name), __VA_ARGS__},

struct gpu_tuning gpu_tuning = {GPU_TUNING(DEFAULT)};

static const struct knob {
    const char *member;
    int offset, least, most;
    bool power_of_two;
} knobs[] = {GPU_TUNING(KNOB)};

/* A name is its member's, with hyphens. */
static bool is_named(const struct knob *knob, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (name[i] != (knob->member[i] == '_' ? '-' : knob->member[i]))
            return false;
    return knob->member[length] == '\0';
}

static gred_status set(struct gpu_tuning *tuning, const char *item, size_t length,
                       struct gred_error *error)
{
    size_t named = strcspn(item, "=,");
    const struct knob *knob = knobs;
    char *end;

    while (!is_named(knob, item, named))
        if (++knob == knobs + GRED_COUNT(knobs))
            return gred_fail(error, GRED_ERR_INVALID, "'%.*s' is not a GPU tuning name", (int)named,
                             item);

    const char *digits = item + named + (named < length);
    long value = strtol(digits, &end, 10);

    if (*digits < '0' || *digits > '9' || end != item + length || value < knob->least ||
        value > knob->most || (knob->power_of_two && value & (value - 1)))
        return gred_fail(error, GRED_ERR_INVALID, "%.*s must be a %s from %d to %d", (int)named,
                         item, knob->power_of_two ? "power of two" : "number", knob->least,
                         knob->most);
    memcpy((char *)tuning + knob->offset, &(int){(int)value}, sizeof(int));
    return GRED_OK;
}

gred_status gpu_tuning_parse(struct gpu_tuning *tuning, const char *text, struct gred_error *error)
{
    struct gpu_tuning parsed = {GPU_TUNING(DEFAULT)};

    while (*text) {
        size_t length = strcspn(text, ",");

        GRED_TRY(set(&parsed, text, length, error));
        text += length + (text[length] == ',');
    }
    *tuning = parsed;
    return GRED_OK;
}
