#include "server/base/socket_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

bool socket_file_name(struct socket_file *file, const char *path)
{
    *file = (struct socket_file){.address.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof file->address.sun_path)
        return false;
    memcpy(file->address.sun_path, path, strlen(path));
    return true;
}

int socket_file_lock(const struct socket_file *file)
{
    struct sockaddr_un copy = file->address;
    int folder = open(dirname(copy.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int tries = 0; tries < 100 && flock(folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
         tries++)
        uv_sleep(10);
    return folder;
}

static bool is_dead(const struct sockaddr_un *address)
{
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool dead = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                errno == ECONNREFUSED;

    close(probe);
    return dead;
}

const char *socket_file_make_way(const struct socket_file *file, bool even_live)
{
    struct stat found;

    if (lstat(file->address.sun_path, &found) != 0)
        return NULL;
    if (!S_ISSOCK(found.st_mode))
        return "it exists and is not a socket";
    if (!even_live && !is_dead(&file->address))
        return "another process is listening there";
    unlink(file->address.sun_path);
    return NULL;
}

void socket_file_own(struct socket_file *file)
{
    struct stat found = {0};

    file->ours = lstat(file->address.sun_path, &found) == 0;
    file->device = found.st_dev;
    file->inode = found.st_ino;
}

void socket_file_remove(struct socket_file *file)
{
    struct stat found;

    if (file->ours && lstat(file->address.sun_path, &found) == 0 && S_ISSOCK(found.st_mode) &&
        found.st_dev == file->device && found.st_ino == file->inode)
        unlink(file->address.sun_path);
    file->ours = false;
}
