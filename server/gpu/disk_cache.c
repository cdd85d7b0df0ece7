#include "server/gpu/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "kernels/gpu/strategy.h"
#include "lib/util.h"
#include "server/log.h"

#define MAX_CODE_BYTES (64 * GRED_MIB)
#define KEY_DIGITS 32
#define SUFFIX ".kernel"

/* An entry is this header and then the code. The key is in it, so a misnamed file is no use. */
struct header {
    char magic[8];
    XXH128_hash_t key, checksum;
};

struct name {
    char text[KEY_DIGITS + 32];
};

bool code_read(struct code *code, int fd, size_t offset)
{
    struct stat file;

    *code = (struct code){0};
    if (fstat(fd, &file) != 0 || file.st_size <= (off_t)offset || file.st_size > MAX_CODE_BYTES)
        return false;
    code->size = (size_t)file.st_size - offset;
    code->bytes = malloc(code->size);
    if (code->bytes && pread(fd, code->bytes, code->size, (off_t)offset) == (ssize_t)code->size)
        return true;
    free(code->bytes);
    code->bytes = NULL;
    return false;
}

static XXH128_hash_t chain(XXH128_hash_t so_far, const char *text)
{
    XXH128_hash_t both[2] = {so_far, XXH3_128bits(text, strlen(text))};

    return XXH3_128bits(both, sizeof both);
}

static void choose_path(char path[PATH_MAX], const char *configured)
{
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    if (*configured)
        snprintf(path, PATH_MAX, "%s", configured);
    else if (caches && *caches)
        snprintf(path, PATH_MAX, "%s/gpureduce", caches);
    else if (home && *home)
        snprintf(path, PATH_MAX, "%s/.cache/gpureduce", home);
    else
        snprintf(path, PATH_MAX, "/var/cache/gpureduce");
}

static void make_directories(const char *path)
{
    char parent[PATH_MAX];

    if (mkdir(path, 0700) != 0 && errno == ENOENT) {
        make_directories(dirname(strcpy(parent, path)));
        mkdir(path, 0700);
    }
}

/* Whoever can write here can run code on every user's data. */
static bool only_we_can_write(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 && (file.st_uid == geteuid() || file.st_uid == 0) &&
           !(file.st_mode & (S_IWGRP | S_IWOTH));
}

void disk_cache_open(struct disk_cache *cache, const struct settings *settings,
                     const struct gpu_vendor *vendor, const char *compiler,
                     const char *architecture)
{
    char path[PATH_MAX];

    *cache = (struct disk_cache){.directory = -1, .limit_bytes = settings->cache_bytes};
    cache->context = chain(chain(chain(cache->context, gpu_kernel_source), compiler), architecture);
    for (const char *const *flag = vendor->flags; *flag; flag++)
        cache->context = chain(cache->context, *flag);
    if (!cache->limit_bytes)
        return;

    choose_path(path, settings->cache_dir);
    make_directories(path);
    cache->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache->directory < 0) {
        log_line("not using the kernel cache %s: %s", path, strerror(errno));
    } else if (!only_we_can_write(cache->directory)) {
        log_line("not using the kernel cache %s: other users can write to it", path);
        disk_cache_close(cache);
    }
}

void disk_cache_close(struct disk_cache *cache)
{
    if (cache->directory >= 0)
        close(cache->directory);
    cache->directory = -1;
}

static struct name name_of(XXH128_hash_t key)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 SUFFIX, key.high64,
             key.low64);
    return name;
}

static struct header header_of(XXH128_hash_t key, struct code code)
{
    return (struct header){"GREDK01", key, XXH3_128bits(code.bytes, code.size)};
}

bool disk_cache_get(struct disk_cache *cache, const char *defines, struct code *code)
{
    XXH128_hash_t key = chain(cache->context, defines);
    struct header stored;
    int fd =
        openat(cache->directory, name_of(key).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

    *code = (struct code){0};
    if (fd < 0)
        return false;
    if (only_we_can_write(fd) && pread(fd, &stored, sizeof stored, 0) == sizeof stored &&
        code_read(code, fd, sizeof stored)) {
        struct header expected = header_of(key, *code);

        if (memcmp(&stored, &expected, sizeof stored) != 0) {
            free(code->bytes);
            code->bytes = NULL;
        }
    }
    if (code->bytes)
        futimens(fd, NULL);
    else
        log_line("the cached kernel %s is damaged; compiling it again", name_of(key).text);
    close(fd);
    return code->bytes != NULL;
}

/* Entries, and the temporary files of writers that died; nothing else in the directory is ours. */
static int is_ours(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(entry->d_name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

struct aged {
    const char *name;
    int64_t used_ns, bytes;
};

static int newest_first(const void *a, const void *b)
{
    int64_t one = ((const struct aged *)a)->used_ns, other = ((const struct aged *)b)->used_ns;

    return (one < other) - (one > other);
}

static void trim(const struct disk_cache *cache)
{
    struct dirent **entries;
    int count = scandirat(cache->directory, ".", &entries, is_ours, NULL);

    if (count < 0)
        return;

    struct aged *files = calloc((size_t)count + 1, sizeof *files);
    int64_t total = 0;

    for (int i = 0; files && i < count; i++) {
        struct stat file = {0};

        fstatat(cache->directory, entries[i]->d_name, &file, AT_SYMLINK_NOFOLLOW);
        files[i] =
            (struct aged){entries[i]->d_name,
                          file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec, file.st_size};
    }
    if (files)
        qsort(files, (size_t)count, sizeof *files, newest_first);
    for (int i = 0; files && i < count; i++)
        if ((total += files[i].bytes) > cache->limit_bytes)
            unlinkat(cache->directory, files[i].name, 0);
    while (count)
        free(entries[--count]);
    free(entries);
    free(files);
}

/* No fsync: after a crash, the checksum catches a file whose contents never arrived. */
void disk_cache_put(struct disk_cache *cache, const char *defines, struct code code)
{
    if (cache->directory < 0)
        return;

    struct header header = header_of(chain(cache->context, defines), code);
    struct iovec parts[] = {{&header, sizeof header}, {code.bytes, code.size}};
    struct name name = name_of(header.key);
    char temporary[sizeof name + 16];

    snprintf(temporary, sizeof temporary, "%s.%d", name.text, (int)getpid());

    int fd = openat(cache->directory, temporary,
                    O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644);

    if (fd < 0 || writev(fd, parts, 2) != (ssize_t)(sizeof header + code.size) ||
        renameat(cache->directory, temporary, cache->directory, name.text) != 0) {
        if (!cache->warned)
            log_line("cannot write to the kernel cache: %s", strerror(errno));
        cache->warned = true;
        unlinkat(cache->directory, temporary, 0);
    }
    if (fd >= 0)
        close(fd);
    trim(cache);
}
