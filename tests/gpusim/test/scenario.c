#include "scenario.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TEXT = 1 << 16 };

char *read_text(const char *path)
{
    char *text = calloc(MAX_TEXT, 1);
    int fd = open(path, O_RDONLY);
    assert_in_range(read(fd, text, MAX_TEXT), 0, MAX_TEXT - 1);
    close(fd);
    return text;
}

void assert_file_matches(const char *path, const char *pattern)
{
    char *text = read_text(path);
    int mismatch = fnmatch(pattern, text, 0);
    if (mismatch)
        print_error("%s should match\n%s\nbut holds\n%s\n", path, pattern, text);
    free(text);
    assert_int_equal(mismatch, 0);
}

static _Noreturn void run_in_child(const struct scenario *scenario)
{
    /* A failed assertion or a crash must end this process, not return to its copy of the runner. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGSEGV, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    assert_int_equal(dup2(creat("stderr", 0600), STDERR_FILENO), STDERR_FILENO);

    static const char *const inherited[] = {
        "GPUSIM_MEMORY",  "GPUSIM_DEVICES", "GPUSIM_FAULT",       "GPUSIM_LOG",
        "GPUSIM_CORRUPT", "GPUSIM_TRAFFIC", "GPUSIM_OBJECT_CACHE"};
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++)
        unsetenv(inherited[i]);
    if (scenario->setting)
        putenv((char *)scenario->setting);
    scenario->run(scenario);
    exit(0);
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        run_in_child(scenario);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_file_matches("stderr", scenario->says ?: "");
    assert_int_equal(WIFSIGNALED(status) ? WTERMSIG(status) : status, scenario->signal);
}

static int enter_fresh_directory(void **state)
{
    (void)state;
    char name[] = "scenario-XXXXXX";
    return mkdtemp(name) ? chdir(name) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int remove_directory(void **state)
{
    (void)state;
    char *path = get_current_dir_name();
    int failed = chdir("..") || nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(path);
    return failed;
}

int run_scenarios(const struct scenario *scenarios, size_t count)
{
    struct CMUnitTest tests[count];
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){scenarios[i].name, test_scenario, enter_fresh_directory,
                                       remove_directory, (void *)&scenarios[i]};
    return _cmocka_run_group_tests("gpusim", tests, count, NULL, NULL);
}
