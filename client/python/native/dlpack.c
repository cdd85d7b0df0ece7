/*
 * NumPy's own from_dlpack() refuses bf16 and fp8. A capsule is only read here, never marked as
 * used, so its destructor stays the one to release the tensor.
 */
#include "client/python/native/native.h"

/* DLTensor and DLManagedTensorVersioned, of DLPack's stable ABI. */
struct dl_tensor {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* in elements; no strides means row-major */
    uint64_t byte_offset;
};

struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

/* What is written to a copy would be lost, so that counts as read-only too. */
enum { READ_ONLY = 1, IS_COPY = 2 };

PyObject *inspect_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const struct dl_tensor *tensor;
    bool read_only = false;

    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const struct dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");

        if (versioned->major != 1)
            return raise_status(GRED_ERR_UNSUPPORTED, "the tensor is of an unknown DLPack version");
        tensor = &versioned->tensor;
        read_only = versioned->flags & (READ_ONLY | IS_COPY);
    } else if (!(tensor = PyCapsule_GetPointer(capsule, "dltensor"))) {
        return NULL;
    }
    return Py_BuildValue(
        "KN(iii)NN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
        PyBool_FromLong(read_only), tensor->code, tensor->bits, tensor->lanes,
        give_numbers(tensor->shape, tensor->rank),
        tensor->strides ? give_numbers(tensor->strides, tensor->rank) : Py_NewRef(Py_None));
}
