#include "client/cli/formats/names.h"

#include <stdlib.h>

#include "client/cli/util/failure.h"

int names_add(struct names *names, const char *name)
{
    TRY(region_append(&names->offsets, &names->text.size, sizeof(uint64_t)));
    names->count++;
    return region_append(&names->text, name, strlen(name) + 1);
}

int names_seal(struct names *names)
{
    TRY(region_seal(&names->offsets));
    return region_seal(&names->text);
}

const char *names_at(const struct names *names, int64_t number)
{
    if (number < 0 || number >= names->count)
        return "";
    return names->text.data + ((const uint64_t *)names->offsets.data)[number];
}

void names_release(const struct names *names)
{
    region_release(&names->text);
    region_release(&names->offsets);
}

void names_close(struct names *names)
{
    region_close(&names->text);
    region_close(&names->offsets);
    free(names->heading);
    *names = (struct names){0};
}
