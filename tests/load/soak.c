/*
 * Many processes run mixed jobs on one daemon, while others like them are killed at random. Every
 * answer must have the bits that its job gave alone. It prints what it did, as "name count" lines.
 * test_soak.py adds the misbehaving clients, and checks what the daemon is left with.
 */
#include "soak.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_LIFE_SECONDS 0.2 /* of a victim, once it has connected */
#define REPORT_SECONDS 10

enum number { CLIENTS, JOBS, USERS, RANDOM, LARGE, SEARCHING, SEED, NUMBERS };

static struct {
    const char *name, *meaning;
    int64_t value, least;
} numbers[NUMBERS] = {
    [CLIENTS] = {"clients", "processes that see their jobs through", 64, 1},
    [JOBS] = {"jobs", "that they compare, in all", 1000000, 1},
    [USERS] = {"users", "among whom they are divided, if run by root", 4, 1},
    [RANDOM] = {"random", "kinds of job taken from the conformance suite", 1000, 0},
    [LARGE] = {"large", "elements in a large job", 1 << 21, 64},
    [SEARCHING] = {"searches", "1 if they also search a published table, or 0", 1, 0},
    [SEED] = {"seed", "for the jobs, and for each client's choices", 1, 0},
};

static const char *parse_options(int argc, char **argv)
{
    struct option flags[NUMBERS + 1] = {0};
    int flag;

    for (int i = 0; i < NUMBERS; i++)
        flags[i] = (struct option){numbers[i].name, required_argument, NULL, i};
    while ((flag = getopt_long(argc, argv, "", flags, NULL)) >= 0 && flag < NUMBERS)
        numbers[flag].value = gred_clamp(strtoll(optarg, NULL, 10), numbers[flag].least, INT32_MAX);
    if (flag == -1 && optind == argc - 1)
        return argv[optind];
    fputs("Usage: soak [OPTION]... SOCKET\n", stderr);
    for (int i = 0; i < NUMBERS; i++)
        fprintf(stderr, "  --%-8s N  %s (%" PRId64 ")\n", numbers[i].name, numbers[i].meaning,
                numbers[i].value);
    exit(EX_USAGE);
}

static pid_t start_client(struct errand errand, struct random *random, int user)
{
    errand.seed = random_bits(random);
    errand.user = user % (int)numbers[USERS].value;

    pid_t pid = fork();

    if (pid < 0)
        err(EX_OSERR, "fork");
    if (pid == 0) {
        die_with_parent();
        run_client(&errand);
        exit(EX_OK);
    }
    return pid;
}

/* Its jobs are checked too, but are tallied apart. */
static void kill_one(struct errand errand, struct tallies *tallies, struct random *random)
{
    int64_t before = tallies->connections;
    int status;

    errand.jobs = INT64_MAX;
    errand.tallies = tallies;

    pid_t victim = start_client(errand, random, (int)random_below(random, INT32_MAX));
    double life = random_uniform(random);

    for (int naps = 0; tallies->connections == before && naps < 1000; naps++)
        sleep_seconds(0.001);
    sleep_seconds(life * life * LONGEST_LIFE_SECONDS);
    kill(victim, SIGKILL);
    if (waitpid(victim, &status, 0) < 0 || !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        errx(EX_SOFTWARE, "a client failed before it could be killed");
}

static void run_crowd(struct errand errand, struct tallies *of_victims)
{
    struct random random = {mix((uint64_t)numbers[SEED].value)};
    int64_t running = numbers[CLIENTS].value;
    double reported = seconds_now();
    int status;

    errand.jobs = gred_ceil_div(numbers[JOBS].value, running);
    for (int number = 0; number < running; number++)
        start_client(errand, &random, number);
    while (running) {
        kill_one(errand, of_victims, &random);
        errand.tallies->killed++;
        if (seconds_now() > reported + REPORT_SECONDS) {
            reported = seconds_now();
            warnx("%" PRId64 " jobs compared", (int64_t)errand.tallies->compared);
        }
        for (; running && waitpid(-1, &status, WNOHANG) > 0; running--)
            if (status != 0)
                errx(EX_SOFTWARE, "a client failed, with wait status %#x", status);
    }
}

#define PRINT_TALLY(name) printf(#name " %" PRId64 "\n", (int64_t)tallies->name);

int main(int argc, char **argv)
{
    const char *socket = parse_options(argc, argv);
    struct region shared = region_make(2 * sizeof(struct tallies));
    struct tallies *tallies = shared.data;
    bool searches = numbers[SEARCHING].value;
    static struct catalogue catalogue;

    die_with_parent();
    catalogue_make(&catalogue, (uint64_t)numbers[SEED].value, (int)numbers[RANDOM].value,
                   numbers[LARGE].value);

    gred_client *owner = connect_as(socket, 0);

    catalogue_learn(&catalogue, owner);
    if (searches)
        searches_learn(owner, &(struct random){(uint64_t)numbers[SEED].value});
    gred_disconnect(owner);
    puts("started 1");
    fflush(stdout);

    run_crowd(
        (struct errand){
            .socket = socket, .catalogue = &catalogue, .tallies = tallies, .searches = searches},
        tallies + 1);
    owner = connect_as(socket, 0);
    check(owner, gred_published_remove(owner, CATALOGUE_NAME));
    if (searches)
        check(owner, gred_published_remove(owner, TABLE_NAME));
    gred_disconnect(owner);
    TALLIES(PRINT_TALLY)
    catalogue_free(&catalogue);
    region_free(&shared);
    return EX_OK;
}
