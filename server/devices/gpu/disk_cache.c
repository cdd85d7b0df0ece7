#include "server/devices/gpu/disk_cache.h"

#include <ctype.h>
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
#include "server/base/log.h"

#define MAX_CODE_BYTES (64 * GRED_MIB)
#define KEY_DIGITS 32
#define SUFFIX ".kernel"

/* An entry is this header and then the code. The key is in it, so a misnamed file is no use. */
struct header {
    char magic[8];
    XXH128_hash_t key, checksum; /* of the description and the code */
    struct kernel_description description;
};

#define MAGIC "GREDK02"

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
    const char *units = getenv("CACHE_DIRECTORY");
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    if (*configured || (units && *units))
        snprintf(path, PATH_MAX, "%s", *configured ? configured : units);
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

static struct name name_of(XXH128_hash_t key)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 SUFFIX, key.high64,
             key.low64);
    return name;
}

XXH128_hash_t disk_cache_key(const struct disk_cache *cache, const char *defines)
{
    return chain(cache->context, defines);
}

static struct header header_of(XXH128_hash_t key, struct kernel_description description,
                               struct code code)
{
    XXH64_hash_t seed = XXH3_64bits(&description, sizeof description);

    return (struct header){MAGIC, key, XXH3_128bits_withSeed(code.bytes, code.size, seed),
                           description};
}

static int open_entry(const struct disk_cache *cache, const char *name)
{
    return openat(cache->directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

bool disk_cache_get(struct disk_cache *cache, const char *defines, struct code *code)
{
    XXH128_hash_t key = disk_cache_key(cache, defines);
    struct header stored;
    int fd = open_entry(cache, name_of(key).text);

    *code = (struct code){0};
    if (fd < 0)
        return false;
    if (only_we_can_write(fd) && pread(fd, &stored, sizeof stored, 0) == sizeof stored &&
        code_read(code, fd, sizeof stored)) {
        struct header expected = header_of(key, stored.description, *code);

        if (memcmp(&stored, &expected, sizeof stored) != 0) {
            free(code->bytes);
            code->bytes = NULL;
        }
    }
    if (code->bytes)
        futimens(fd, NULL);
    else
        log_line(LOG_WARNING, "the cached kernel %s is damaged; compiling it again",
                 name_of(key).text);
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
    struct name name;
    int64_t used_ns, bytes;
};

static int newest_first(const void *a, const void *b)
{
    int64_t one = ((const struct aged *)a)->used_ns, other = ((const struct aged *)b)->used_ns;

    return (one < other) - (one > other);
}

/* Returns how many files there are; the caller frees them. */
static size_t scan(const struct disk_cache *cache, struct aged **files)
{
    struct dirent **entries;
    int count = scandirat(cache->directory, ".", &entries, is_ours, NULL);

    *files = count < 0 ? NULL : calloc((size_t)count + 1, sizeof **files);
    for (int i = 0; i < count; i++) {
        struct stat file = {0};

        fstatat(cache->directory, entries[i]->d_name, &file, AT_SYMLINK_NOFOLLOW);
        if (*files) {
            struct aged *aged = *files + i;

            memcpy(aged->name.text, entries[i]->d_name,
                   strnlen(entries[i]->d_name, sizeof aged->name.text - 1));
            aged->used_ns = file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec;
            aged->bytes = file.st_size;
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    if (!*files)
        return 0;
    qsort(*files, (size_t)count, sizeof **files, newest_first);
    return (size_t)count;
}

static void trim(struct disk_cache *cache, int64_t limit_bytes)
{
    struct aged *files;
    size_t count = scan(cache, &files);
    uint64_t entries = 0, bytes = 0;
    int64_t total = 0;

    for (size_t i = 0; i < count; i++) {
        total += files[i].bytes;
        if (total <= limit_bytes || unlinkat(cache->directory, files[i].name.text, 0) != 0) {
            entries++;
            bytes += (uint64_t)files[i].bytes;
        }
    }
    atomic_store_explicit(&cache->entries, entries, memory_order_relaxed);
    atomic_store_explicit(&cache->bytes, bytes, memory_order_relaxed);
    free(files);
}

void disk_cache_clear(struct disk_cache *cache)
{
    trim(cache, -1);
}

size_t disk_cache_list(struct disk_cache *cache, struct disk_entry **entries)
{
    struct aged *files;
    size_t count = scan(cache, &files);

    if (!(*entries = calloc(count + 1, sizeof **entries)))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        struct disk_entry *entry = *entries + i;
        struct header header;
        int fd = open_entry(cache, files[i].name.text);

        entry->bytes = files[i].bytes;
        if (fd < 0)
            continue;
        if (read(fd, &header, sizeof header) == sizeof header &&
            memcmp(header.magic, MAGIC, sizeof MAGIC) == 0) {
            const char *text = header.description.text;

            entry->key = header.key;
            for (size_t at = 0; at + 1 < sizeof header.description && isprint((uint8_t)text[at]);
                 at++)
                entry->description.text[at] = text[at];
        }
        close(fd);
    }
    free(files);
    return count;
}

/* No fsync: after a crash, the checksum catches a file whose contents never arrived. */
void disk_cache_put(struct disk_cache *cache, const char *defines,
                    struct kernel_description description, struct code code)
{
    if (cache->directory < 0)
        return;

    struct header header = header_of(disk_cache_key(cache, defines), description, code);
    struct iovec parts[] = {{&header, sizeof header}, {code.bytes, code.size}};
    struct name name = name_of(header.key);
    char temporary[sizeof name + 16];

    snprintf(temporary, sizeof temporary, "%s.%d", name.text, (int)getpid());

    int fd = openat(cache->directory, temporary,
                    O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644);

    if (fd < 0 || writev(fd, parts, 2) != (ssize_t)(sizeof header + code.size) ||
        renameat(cache->directory, temporary, cache->directory, name.text) != 0) {
        if (!cache->warned)
            log_line(LOG_WARNING, "cannot write to the kernel cache: %s", strerror(errno));
        cache->warned = true;
        unlinkat(cache->directory, temporary, 0);
    }
    if (fd >= 0)
        close(fd);
    trim(cache, cache->limit_bytes);
}

void disk_cache_open(struct disk_cache *cache, const struct settings *settings,
                     const struct compiler *compiler)
{
    char path[PATH_MAX];

    cache->limit_bytes = settings->cache_bytes;
    cache->context = chain(chain(chain(cache->context, gpu_kernel_source), compiler->identity),
                           compiler->target);
    for (const char *const *flag = compiler->vendor->flags; *flag; flag++)
        cache->context = chain(cache->context, *flag);
    if (!cache->limit_bytes)
        return;

    choose_path(path, settings->cache_dir);
    make_directories(path);
    cache->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache->directory < 0) {
        log_line(LOG_WARNING, "not using the kernel cache %s: %s", path, strerror(errno));
    } else if (!only_we_can_write(cache->directory)) {
        log_line(LOG_WARNING, "not using the kernel cache %s: other users can write to it", path);
        disk_cache_close(cache);
    } else {
        trim(cache, INT64_MAX);
    }
}

void disk_cache_close(struct disk_cache *cache)
{
    if (cache->directory >= 0)
        close(cache->directory);
    cache->directory = -1;
}
