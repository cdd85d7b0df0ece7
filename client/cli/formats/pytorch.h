/*
 * What torch.save writes: a zip archive of a pickle, and of the storages that its tensors view.
 * The storages are not compressed, so they are used where they lie.
 */
#ifndef CLI_PYTORCH_H
#define CLI_PYTORCH_H

#include "client/cli/formats/tensor_file.h"

#define PYTORCH_PICKLE "data.pkl"

/* How much of a file's beginning these two want to see. */
#define PYTORCH_BEGINNING_BYTES 320

/* Whether it begins as the format of PyTorch before 1.6 does, which is not a zip archive. */
bool pytorch_is_legacy(const struct region *beginning);

/* Whether it begins as either format does. */
bool pytorch_recognise(const struct region *beginning);

/* Reads the file's open archive, given the name of the member that is the pickle. */
int pytorch_read(struct tensor_file *file, const char *member);

#endif
