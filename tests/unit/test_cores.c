/* The CPU limit of a control group, in a tree of the test's own. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/cores.h"
#include "unit.h"

static const char *const files[] = {"cpu.max", "a.slice/cpu.max", "a.slice/b.service/cpu.max"};

static int cores_with(const char *root_limit, const char *slice_limit, const char *service_limit)
{
    const char *limits[] = {root_limit, slice_limit, service_limit};

    for (size_t i = 0; i < COUNT(files); i++) {
        FILE *file = fopen(files[i], "w");

        assert_non_null(file);
        fprintf(file, "%s\n", limits[i]);
        fclose(file);
    }

    int cores = cores_within_limits(16, ".", "/a.slice/b.service");

    for (size_t i = 0; i < COUNT(files); i++)
        unlink(files[i]);
    return cores;
}

TEST(the_tightest_limit_counts_and_is_rounded_up)
{
    char root[] = "/tmp/gred-unit-XXXXXX";
    const char *none = "max 100000";

    assert_true(mkdtemp(root) && chdir(root) == 0);
    assert_true(mkdir("a.slice", 0700) == 0 && mkdir("a.slice/b.service", 0700) == 0);
    assert_int_equal(cores_within_limits(16, ".", "/a.slice/b.service"), 16);
    assert_int_equal(cores_with(none, none, none), 16);
    assert_int_equal(cores_with(none, none, "250000 100000"), 3);
    assert_int_equal(cores_with(none, "200000 100000", "800000 100000"), 2);
    assert_int_equal(cores_with("10000 100000", none, none), 1);
    assert_int_equal(cores_with(none, "", "6400000 100000"), 16);
    assert_true(rmdir("a.slice/b.service") == 0 && rmdir("a.slice") == 0 && rmdir(root) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_limit_counts_and_is_rounded_up)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
