/* The framing that both ends share, against bytes written out by hand. */
#include "proto/frame.h"
#include "unit.h"

/* One hop, the request id 7, and a body of 3 bytes. */
static const uint8_t sample[] = {1, 0, 0, 0,    0, 0, 0, 0,   11,  0,
                                 0, 0, 5, 0x80, 0, 0, 7, 'a', 'b', 'c'};
#define SAMPLE_HEAD_BYTES 17

/* From a block of exactly that size, so that a sanitizer sees any read beyond it. */
static enum gred_parse parse(const uint8_t *bytes, size_t size, struct gred_frame *frame)
{
    uint8_t *exact = malloc(size + !size);
    enum gred_parse outcome = gred_frame_parse(memcpy(exact, bytes, size), size, frame);

    free(exact);
    return outcome;
}

TEST(a_head_is_parsed_once_all_of_it_is_there)
{
    struct gred_frame frame;

    for (size_t size = 0; size <= sizeof sample; size++)
        assert_int_equal(parse(sample, size, &frame),
                         size < SAMPLE_HEAD_BYTES ? GRED_PARSE_MORE : GRED_PARSE_DONE);
    assert_int_equal(frame.head_bytes, SAMPLE_HEAD_BYTES);
    assert_int_equal(frame.body_bytes, 3);
    assert_int_equal(frame.route.size, 8);
    assert_memory_equal(frame.route.bytes, sample + GRED_FRAME_PREFIX_BYTES, 8);
}

TEST(a_written_head_has_the_same_bytes)
{
    uint8_t head[GRED_FRAME_HEAD_MAX_BYTES];
    struct gred_route route = {8, {0, 0, 0, 5, 0x80, 0, 0, 7}};

    assert_ptr_equal(gred_frame_begin(head, &route, 3), head + SAMPLE_HEAD_BYTES);
    assert_memory_equal(head, sample, SAMPLE_HEAD_BYTES);
}

TEST(lengths_have_64_bits)
{
    uint8_t head[GRED_FRAME_HEAD_MAX_BYTES];
    struct gred_route route = gred_route_of(1);
    struct gred_frame frame;

    gred_frame_begin(head, &route, UINT64_C(0xf102030405060700));
    assert_memory_equal(head, "\1\xf1\2\3\4\5\6\7\4", GRED_FRAME_PREFIX_BYTES);
    assert_int_equal(parse(head, GRED_FRAME_PREFIX_BYTES + 4, &frame), GRED_PARSE_DONE);
    assert_int_equal(frame.body_bytes, UINT64_C(0xf102030405060700));
}

TEST(any_other_first_byte_is_bad_at_once)
{
    struct gred_frame frame;

    for (int byte = 0; byte < 256; byte++)
        assert_int_equal(parse(&(uint8_t){byte}, 1, &frame),
                         byte == 1 ? GRED_PARSE_MORE : GRED_PARSE_BAD);
}

TEST(the_id_must_lie_within_the_frame_and_the_first_eight_words)
{
    struct gred_frame frame;

    for (int hops = 0; hops < 10; hops++) {
        for (int length = 0; length < 48; length++) {
            uint8_t bytes[64] = {1, [8] = length};

            bytes[GRED_FRAME_PREFIX_BYTES + 4 * hops] = 0x80;
            assert_int_equal(parse(bytes, GRED_FRAME_HEAD_MAX_BYTES, &frame),
                             hops < 8 && 4 * hops + 4 <= length ? GRED_PARSE_DONE : GRED_PARSE_BAD);
        }
    }
}

TEST(an_id_has_31_bits)
{
    struct gred_route route = gred_route_of(UINT64_C(0x501020304));

    assert_int_equal(route.size, 4);
    assert_memory_equal(route.bytes, "\x81\2\3\4", 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_is_parsed_once_all_of_it_is_there),
        cmocka_unit_test(a_written_head_has_the_same_bytes),
        cmocka_unit_test(lengths_have_64_bits),
        cmocka_unit_test(any_other_first_byte_is_bad_at_once),
        cmocka_unit_test(the_id_must_lie_within_the_frame_and_the_first_eight_words),
        cmocka_unit_test(an_id_has_31_bits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
