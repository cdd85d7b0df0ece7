/* The overlap search, against marking every byte. */
#include "lib/overlap.h"
#include "unit.h"

#define ROUNDS 100000
#define MEMORY_BYTES 8192
#define ORIGIN (MEMORY_BYTES / 2)

static struct gred_view view_of(const gred_tensor *tensor)
{
    struct gred_view view;
    struct gred_error error;

    assert_int_equal(gred_view_make(&view, tensor, "x", &error), GRED_OK);
    return view;
}

static gred_tensor random_tensor(void)
{
    static const gred_dtype types[] = {GRED_U8, GRED_F16, GRED_F32, GRED_F64};
    gred_tensor tensor =
        gred_dense(types[random_in(0, 3)], (int)random_in(0, 4), (int64_t[GRED_MAX_RANK]){0}, NULL);

    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = random_in(0, 30) ? random_in(1, 5) : 0;
        tensor.strides[axis] = random_in(-20, 20);
    }
    return tensor;
}

/* Sets `mark` on each byte of the tensor, and returns the marks that it found there. */
static int paint(uint8_t *at, const gred_tensor *tensor, int axis, int mark)
{
    int64_t item = (int64_t)gred_dtype_size(tensor->dtype);
    int found = 0;

    if (axis < tensor->rank) {
        for (int64_t i = 0; i < tensor->shape[axis]; i++)
            found |= paint(at + i * tensor->strides[axis] * item, tensor, axis + 1, mark);
        return found;
    }
    for (int64_t byte = 0; byte < item; byte++) {
        found |= at[byte];
        at[byte] |= mark;
    }
    return found;
}

TEST(random_views_overlap_when_their_bytes_do)
{
    int with_itself = 0, with_the_other = 0;

    for (int round = 0; round < ROUNDS; round++) {
        uint8_t memory[MEMORY_BYTES] = {0};
        gred_tensor a = random_tensor(), b = random_tensor();
        struct gred_view view_a = view_of(&a), view_b = view_of(&b);
        int64_t distance = random_in(-150, 150);
        bool itself = paint(memory + ORIGIN, &a, 0, 1);
        bool other = paint(memory + ORIGIN + distance, &b, 0, 2) & 1;

        assert_int_equal(gred_view_overlaps_itself(&view_a),
                         itself ? GRED_OVERLAPS : GRED_DISJOINT);
        assert_int_equal(gred_views_overlap(&view_a, &view_b, distance),
                         other ? GRED_OVERLAPS : GRED_DISJOINT);
        with_itself += itself;
        with_the_other += other;
    }
    assert_in_range(with_itself, ROUNDS / 10, ROUNDS * 9 / 10);
    assert_in_range(with_the_other, ROUNDS / 10, ROUNDS * 9 / 10);
}

TEST(large_interleaved_views_are_within_the_budget)
{
    gred_tensor columns = gred_dense(GRED_F32, 3, (int64_t[]){50000, 3000, 1000}, NULL);

    /* A third of the last axis each, as queries, keys and values are. */
    columns.strides[1] = 3000;
    columns.strides[0] = 3000 * 3000;

    struct gred_view view = view_of(&columns);

    assert_int_equal(gred_view_overlaps_itself(&view), GRED_DISJOINT);
    assert_int_equal(gred_views_overlap(&view, &view, 4000), GRED_DISJOINT);
    assert_int_equal(gred_views_overlap(&view, &view, -8000), GRED_DISJOINT);
    assert_int_equal(gred_views_overlap(&view, &view, 3996), GRED_OVERLAPS);
    assert_int_equal(gred_views_overlap(&view, &view, 8004), GRED_OVERLAPS);
}

TEST(padding_belongs_to_its_tensor)
{
    gred_tensor blocked = gred_dense(GRED_F32, 1, (int64_t[]){3}, NULL), plain = blocked;

    blocked.layout = "A16a";

    struct gred_view padded = view_of(&blocked), other = view_of(&plain);

    assert_int_equal(gred_views_overlap(&padded, &other, 60), GRED_OVERLAPS);
    assert_int_equal(gred_views_overlap(&padded, &other, 64), GRED_DISJOINT);
    assert_false(gred_views_coincide(&padded, &other));
    assert_true(gred_views_coincide(&padded, &padded));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_views_overlap_when_their_bytes_do),
        cmocka_unit_test(large_interleaved_views_are_within_the_budget),
        cmocka_unit_test(padding_belongs_to_its_tensor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
