/* Both questions come down to one: can a sum of multiples of strides land in a given range? */
#include "lib/overlap.h"

#include "lib/util.h"

#define SEARCH_BUDGET 20000

/* The sum of stride * k over the terms, each k in [0, most]; largest stride first. */
struct equation {
    int count;
    struct term {
        int64_t stride, most;
        int64_t reach, unit; /* the largest sum, and the gcd, of this term and those after it */
    } terms[2 * GRED_MAX_RANK + 1];
    int budget;
};

static void add_term(struct equation *equation, int64_t stride, int64_t most)
{
    struct term *terms = equation->terms;
    int at = 0;

    if (stride == 0 || most == 0)
        return;
    while (at < equation->count && terms[at].stride > stride)
        at++;
    if (at < equation->count && terms[at].stride == stride) {
        terms[at].most += most;
        return;
    }
    memmove(terms + at + 1, terms + at, (size_t)(equation->count++ - at) * sizeof *terms);
    terms[at] = (struct term){.stride = stride, .most = most};
}

static enum gred_overlap search(struct equation *equation, int at, int64_t low, int64_t high)
{
    const struct term *term = &equation->terms[at];

    low = gred_max(low, 0);
    high = gred_min(high, term->reach);
    if (low > high)
        return GRED_DISJOINT;
    if (low == 0)
        return GRED_OVERLAPS;
    if (at == equation->count || high / term->unit * term->unit < low)
        return GRED_DISJOINT;

    int64_t first = gred_ceil_div(gred_max(low - term[1].reach, 0), term->stride);
    int64_t last = gred_min(term->most, high / term->stride);

    for (int64_t k = first; k <= last; k++) {
        if (--equation->budget < 0)
            return GRED_TOO_TANGLED;

        enum gred_overlap found =
            search(equation, at + 1, low - k * term->stride, high - k * term->stride);

        if (found != GRED_DISJOINT)
            return found;
    }
    return GRED_DISJOINT;
}

static enum gred_overlap solve(struct equation *equation, int64_t low, int64_t high)
{
    struct term *terms = equation->terms;

    terms[equation->count] = (struct term){0};
    for (int at = equation->count - 1; at >= 0; at--) {
        terms[at].reach = terms[at].stride * terms[at].most + terms[at + 1].reach;
        terms[at].unit = gred_gcd(terms[at].stride, terms[at + 1].unit);
    }
    equation->budget = SEARCH_BUDGET;
    return search(equation, 0, low, high);
}

/* Adds terms that reach every element of `view` from its lowest. A layout fills its span. */
static void add_view(struct equation *equation, const struct gred_view *view)
{
    if (view->block_count) {
        add_term(equation, view->item, view->high / view->item - 1);
        return;
    }
    for (int axis = 0; axis < view->rank; axis++)
        add_term(equation, gred_abs(view->strides[axis]), view->shape[axis] - 1);
}

enum gred_overlap gred_views_overlap(const struct gred_view *a, const struct gred_view *b,
                                     int64_t distance)
{
    struct equation equation = {0};

    if (!a->count || !b->count || distance >= a->high - b->low || distance <= a->low - b->high)
        return GRED_DISJOINT;
    add_view(&equation, a);
    add_view(&equation, b);

    /* Count up from a's lowest element and down from b's highest: do the two meet? */
    int64_t gap = distance + b->high - b->item - a->low;

    return solve(&equation, gap - (a->item - 1), gap + (b->item - 1));
}

enum gred_overlap gred_view_overlaps_itself(const struct gred_view *view)
{
    if (!view->count || view->block_count)
        return GRED_DISJOINT;

    /* Two indices collide if they first differ, by 1 or more, on some axis, and their differences
     * on the later axes, each within +-(extent - 1), make up for it. */
    for (int first = 0; first < view->rank; first++) {
        struct equation equation = {0};
        int64_t target = -gred_abs(view->strides[first]);

        if (view->shape[first] == 1)
            continue;
        add_term(&equation, gred_abs(view->strides[first]), view->shape[first] - 2);
        for (int axis = first + 1; axis < view->rank; axis++) {
            add_term(&equation, gred_abs(view->strides[axis]), 2 * (view->shape[axis] - 1));
            target += gred_abs(view->strides[axis]) * (view->shape[axis] - 1);
        }

        enum gred_overlap found = solve(&equation, target, target);

        if (found != GRED_DISJOINT)
            return found;
    }
    return GRED_DISJOINT;
}

bool gred_views_coincide(const struct gred_view *a, const struct gred_view *b)
{
    if (a->item != b->item || a->rank != b->rank || a->block_count != b->block_count)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis] ||
            (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]))
            return false;
    for (int i = 0; i < a->block_count; i++)
        if (a->blocks[i].axis != b->blocks[i].axis || a->blocks[i].size != b->blocks[i].size)
            return false;
    return true;
}
