/* One tensor of a PyTorch file: the call in the pickle that would rebuild it from its storage. */
#ifndef CLI_PYTORCH_TENSOR_H
#define CLI_PYTORCH_TENSOR_H

#include "client/cli/formats/pickle.h"
#include "client/cli/formats/tensor_file.h"

struct storages {
    const struct tensor_file *file;
    const char *folder; /* of the members in the archive, with its slash */
    bool big_endian;
};

/* Whether it stands for a tensor, even one that cannot be read. */
bool pytorch_is_tensor(const struct pickled *value);

/* Sets all but the tensor's name. It fails with EX_DATAERR if only this tensor cannot be read. */
int pytorch_describe(struct stored_tensor *tensor, const struct pickled *value,
                     const struct storages *storages);

#endif
