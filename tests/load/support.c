#include "support.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#define FIRST_USER 61000 /* soak.py has it too */

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void sleep_seconds(double seconds)
{
    int64_t nanoseconds = (int64_t)(seconds * 1e9);

    if (nanoseconds > 0)
        nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}

void check(const gred_client *client, gred_status status)
{
    if (status)
        errx(EX_SOFTWARE, "%s: %s", gred_status_name(status), gred_last_error(client));
}

uid_t user_id(int number)
{
    return getuid() == 0 ? (uid_t)(FIRST_USER + number) : getuid();
}

/* The daemon goes by the effective user at the moment of connecting. */
gred_client *connect_as(const char *socket, int number)
{
    gred_client *client;
    int on_orphaning = 0; /* which a change of user clears */

    prctl(PR_GET_PDEATHSIG, &on_orphaning);
    if (seteuid(user_id(number)))
        err(EX_NOPERM, "cannot become user %u", (unsigned)user_id(number));

    gred_status status = gred_connect(socket, &client);

    if (seteuid(getuid()))
        err(EX_NOPERM, "cannot become the real user again");
    prctl(PR_SET_PDEATHSIG, on_orphaning);
    check(client, status);
    return client;
}

void die_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

struct region region_make(int64_t bytes)
{
    struct region region = {.fd = memfd_create("load", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                            .bytes = (size_t)bytes};

    if (region.fd < 0 || ftruncate(region.fd, bytes) ||
        fcntl(region.fd, F_ADD_SEALS, F_SEAL_SHRINK))
        err(EX_OSERR, "cannot make shared memory");
    region.data = mmap(NULL, region.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, region.fd, 0);
    if (region.data == MAP_FAILED)
        err(EX_OSERR, "cannot map shared memory");
    return region;
}

void region_free(struct region *region)
{
    munmap(region->data, region->bytes);
    close(region->fd);
}
