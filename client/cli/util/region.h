/*
 * Bytes at one address, of any size, in bounded memory: a mapped file, or scratch space, which is
 * on the heap while it is small and in an unlinked temporary file after that.
 *
 * If a mapped file shrinks or its disk fails, touching it raises SIGBUS. The process then ends
 * with a message and EX_IOERR, and leaves no unfinished output behind.
 */
#ifndef CLI_REGION_H
#define CLI_REGION_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Whoever walks a region calls region_release() after about so many bytes. */
#define REGION_STEP_BYTES (UINT64_C(8) << 20)

/* All zeros when closed, which is also empty scratch space. It must not move while it is open. */
struct region {
    char *data;
    uint64_t size;
    uint64_t held, capacity; /* of the heap block, while scratch space grows */
    char *complaint;         /* what SIGBUS prints; NULL unless the region is mapped */
    struct region *next;     /* among the mapped ones */
    char *path;              /* of a file that is only read */
    struct stat opened;      /* that file, when it was mapped */
    int fd;
    bool has_fd, writable;
};

/* Maps the first `size` bytes of a file, through a descriptor of its own. */
int region_map(struct region *region, int fd, uint64_t size, bool writable, const char *name);

/* Writable scratch space full of zeros. */
int region_allocate(struct region *region, uint64_t size);

/* Grows scratch space. `data` is valid only after region_seal(), which ends the growing. */
int region_append(struct region *region, const void *data, uint64_t bytes);
int region_seal(struct region *region);

/* Copies from a region that has a descriptor, without touching its pages. */
int region_read(const struct region *region, uint64_t offset, void *to, uint64_t bytes);

/* Lets go of the pages that have been touched. Addresses and contents stay. */
void region_release(const struct region *region);

/* Fails if a file that is only read has changed since it was mapped. */
int region_check(const struct region *region);

/* The same for any regular file, against what fstat() said before it was read. */
int require_unchanged(int fd, const char *path, const struct stat *before);

void region_close(struct region *region);

#endif
