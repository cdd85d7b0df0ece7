/* Plans the check of a list; see lib/list_rules.h. A list in host memory is copied first. */
#include "kernels/gpu/own_passes.h"
#include "lib/list_rules.h"

#define CHUNK_ENTRIES 2048

/* In work.own: the slot that the list has in its job. */
enum { CHECKED_SLOT = GRED_CHECK_LIMIT + 1 };

gred_status gpu_plan_check(struct gred_planner *planner, struct gred_pass *pass)
{
    pass->work.own[CHECKED_SLOT] = pass->operands[GRED_X].memory;
    pass->work.chunk = CHUNK_ENTRIES;
    GRED_TRY(gpu_plan_upload(planner, pass, GRED_X));
    return gpu_append(planner, pass);
}

void gpu_use_checked_list(struct gred_planner *planner, struct gred_pass *box, int slot)
{
    const struct gred_plan *plan = planner->plan;

    if (box->operands[slot].memory != slot)
        return;
    for (const struct gred_pass *pass = plan->passes; pass < plan->passes + plan->count; pass++) {
        if (pass->kind == GRED_PASS_CHECK && pass->work.own[CHECKED_SLOT] == slot) {
            box->operands[slot] = pass->operands[GRED_X];
            gred_list_in(&box->work, slot)->stride = gred_reduced_dims(&pass->work)->stride[GRED_X];
        }
    }
}

static void shape(struct gpu_spec *spec, const struct gred_pass *pass)
{
    *spec = gpu_bare_spec(pass);
    spec->phase = 0; /* one kernel serves all the rules for a type */
    spec->dtype[GRED_X] = pass->work.dtype[GRED_X];
    spec->steps = CHUNK_ENTRIES / spec->block;
}

static const char *strategy_name(const struct gred_pass *pass)
{
    (void)pass;
    return "entries";
}

const struct gpu_own_kind gpu_check_kind = {shape, strategy_name};
