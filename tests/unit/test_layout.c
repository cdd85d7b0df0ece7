/* oneDNN's layout tags, against address formulas written out by hand. */
#include "lib/view.h"
#include "unit.h"

/* N and C end inside a block of every size used here. */
enum { N = 35, C = 19, H = 2, W = 3 };

static gred_status make_view(struct gred_view *view, const char *tag, int rank,
                             const int64_t *shape, struct gred_error *error)
{
    gred_tensor tensor = gred_dense(GRED_F32, rank, shape, NULL);

    tensor.layout = tag;
    return gred_view_make(view, &tensor, "x", error);
}

static int64_t abcd(int n, int c, int h, int w)
{
    return ((n * C + c) * H + h) * W + w;
}

static int64_t acdb(int n, int c, int h, int w)
{
    return ((n * H + h) * W + w) * C + c;
}

static int64_t cdba(int n, int c, int h, int w)
{
    return ((h * W + w) * C + c) * N + n;
}

static int64_t aBcd16b(int n, int c, int h, int w)
{
    return n * 32 * H * W + c / 16 * H * W * 16 + (h * W + w) * 16 + c % 16;
}

static int64_t ABcd32a16b(int n, int c, int h, int w)
{
    return ((((n / 32 * 2 + c / 16) * H + h) * W + w) * 32 + n % 32) * 16 + c % 16;
}

static int64_t ABcd4b16a2b(int n, int c, int h, int w)
{
    return (((((n / 16 * 3 + c / 8) * H + h) * W + w) * 4 + c / 2 % 4) * 16 + n % 16) * 2 + c % 2;
}

static void assert_addresses(const struct gred_view *view, int64_t (*address)(int, int, int, int))
{
    for (int i = 0; i < N * C * H * W; i++) {
        int index[] = {i / W / H / C, i / W / H % C, i / W % H, i % W};
        int64_t offset = 0;

        for (int axis = 0; axis < 4; axis++)
            offset += gred_view_offset(view, axis, index[axis]);
        assert_int_equal(offset, 4 * address(index[0], index[1], index[2], index[3]));
    }
}

TEST(each_element_lies_where_its_tag_says)
{
    static const struct {
        const char *tags[5];
        int64_t (*address)(int n, int c, int h, int w);
        int padded_n, padded_c;
    } layouts[] = {
        {{"abcd", "abx", "x", "nchw", "oihw"}, abcd, N, C},
        {{"acdb", "axb", "nhwc", "ohwi"}, acdb, N, C},
        {{"cdba", "xba", "hwio"}, cdba, N, C},
        {{"aBcd16b", "aBx16b", "nChw16c"}, aBcd16b, N, 32},
        {{"ABcd32a16b", "ABx32a16b", "NChw32n16c"}, ABcd32a16b, 64, 32},
        {{"ABcd4b16a2b", "OIhw4i16o2i"}, ABcd4b16a2b, 48, 24},
    };
    struct gred_view view;
    struct gred_error error;

    for (size_t i = 0; i < COUNT(layouts); i++) {
        for (size_t t = 0; t < COUNT(layouts[i].tags) && layouts[i].tags[t]; t++) {
            if (make_view(&view, layouts[i].tags[t], 4, (int64_t[]){N, C, H, W}, &error))
                fail_msg("%s", error.message);
            assert_int_equal(view.count, N * C * H * W);
            assert_int_equal(view.low, 0);
            assert_int_equal(view.high, 4 * layouts[i].padded_n * layouts[i].padded_c * H * W);
            assert_addresses(&view, layouts[i].address);
        }
    }
}

TEST(bad_tags_are_refused_with_the_reason)
{
    static const char *const cases[][2] = {
        {"abc", "does not name each of the 4 axes"},
        {"abcde", "does not name"},
        {"abcc", "does not name"},
        {"axbx", "does not name"},
        {"nchd", "does not name"},
        {"16b", "does not name"},
        {"ab cd", "is not a tag"},
        {"ab[d", "is not a tag"},
        {"aBcd0000000000000000000000000000000000000000000016b", "is not a tag"},
        {"aBcd", "written as a capital has no block"},
        {"abcd16b", "must name an axis that is written as a capital"},
        {"aBcd16", "must name an axis"},
        {"aBcd16B", "must name an axis"},
        {"aBcd16bb", "1 to 4096 elements"},
        {"aBcd0b", "1 to 4096 elements"},
        {"aBcd4097b", "1 to 4096 elements"},
        {"aBcd18446744073709551632b", "1 to 4096 elements"},
        {"aBcd2b2b2b2b2b", "the limit is 4 blocks"},
        {"ABCD4096a4096b4096c4096d", "with its padding the tensor is past the limit"},
    };
    struct gred_view view;
    struct gred_error error;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(make_view(&view, cases[i][0], 4, (int64_t[]){N, C, H, W}, &error),
                         GRED_ERR_INVALID);
        assert_mentions(error.message, cases[i][1]);
    }
}

TEST(tensor_bytes_is_the_span_with_padding)
{
    gred_tensor tensor = gred_dense(GRED_BF16, 2, (int64_t[]){3, 5}, NULL);

    assert_int_equal(gred_tensor_bytes(&tensor), 30);
    tensor.strides[0] = -10;
    assert_int_equal(gred_tensor_bytes(&tensor), 50);
    tensor.layout = "aB8b";
    assert_int_equal(gred_tensor_bytes(&tensor), 48);
    tensor.shape[0] = 0;
    assert_int_equal(gred_tensor_bytes(&tensor), 0);
    tensor.layout = "aB";
    assert_int_equal(gred_tensor_bytes(&tensor), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_element_lies_where_its_tag_says),
        cmocka_unit_test(bad_tags_are_refused_with_the_reason),
        cmocka_unit_test(tensor_bytes_is_the_span_with_padding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
