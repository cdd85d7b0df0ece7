/* NumPy's .npz: a zip archive of .npy files, stored or deflated. */
#ifndef CLI_NPZ_H
#define CLI_NPZ_H

#include "client/cli/formats/tensor_file.h"

struct zip_file;

/* Reads the file's open archive. */
int npz_read(struct tensor_file *file);

/* Opens a tensor's member at its first element. Call npz_end() even if this fails. */
int npz_begin(const struct tensor_file *file, const struct stored_tensor *tensor,
              struct zip_file **member);

int npz_take(struct zip_file *member, void *to, uint64_t bytes);

/* Closes the member, if any. Returns `code`, or if that is 0 the verdict of its checksum. */
int npz_end(struct zip_file *member, int code);

#endif
