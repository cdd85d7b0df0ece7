#include "lib/util.h"
#include "probe.h"

/* What the daemon itself never calls. */
struct importer {
    int (*open)(uint64_t *address, gred_ipc_handle handle, unsigned flags);
    int (*upload)(uint64_t to, const void *from, size_t bytes);
    int (*close)(uint64_t address);
};

static const struct vendor_symbol symbols[] = {
    {offsetof(struct importer, open), {"hipIpcOpenMemHandle", "cuIpcOpenMemHandle_v2"}},
    {offsetof(struct importer, upload), {"hipMemcpyHtoD", "cuMemcpyHtoD_v2"}},
    {offsetof(struct importer, close), {"hipIpcCloseMemHandle", "cuIpcCloseMemHandle"}},
};

/* From pinned memory, since a copy from any other may return before it has ended. */
static int fill_with_ones(struct runtime *runtime, gred_ipc_handle handle, size_t count)
{
    struct importer importer;
    struct gred_error error;
    struct binding binding = {runtime->vendor->number, symbols, GRED_COUNT(symbols), &importer};
    struct library library;
    uint64_t address = 0;
    char *pinned = NULL;

    if (library_load(&library, runtime->library.path, binding, &error))
        return fail(EX_UNAVAILABLE, "%s", error.message);
    TRY(VENDOR_CALL(runtime, allocate_pinned, &pinned, count * sizeof(float), 0));
    for (size_t i = 0; i < count; i++)
        memcpy(pinned + i * sizeof(float), &(float){1}, sizeof(float));

    /* The flag for lazy peer access is 1 in CUDA and in HIP 6.2, and 0 in HIP 5. */
    int code = importer.open(&address, handle, 1);

    if (code && runtime->vendor->number == VENDOR_HIP)
        code = importer.open(&address, handle, 0);
    TRY(probe_vendor_code(runtime, code, "opening the handle"));
    TRY(probe_vendor_code(runtime, importer.upload(address, pinned, count * sizeof(float)),
                          "upload"));
    TRY(probe_vendor_code(runtime, importer.close(address), "closing the handle"));
    return VENDOR_CALL(runtime, free_pinned, pinned);
}

int probe_export(gred_client *client, int64_t bytes)
{
    int64_t count = bytes / (int64_t)sizeof(float);
    struct runtime runtime;
    gred_ipc_handle handle;
    gred_buffer *x, *result;

    TRY(check(client, gred_exportable_alloc(client, (uint64_t)bytes, &x, &handle)));
    TRY(check(client, gred_shared_alloc(client, sizeof(float), &result)));
    TRY(probe_open_daemons_gpu(&runtime, client));
    TRY(fill_with_ones(&runtime, handle, (size_t)count));
    runtime_close(&runtime);
    TRY(probe_sum(client, x, count, result));

    float total = *(const float *)gred_buffer_data(result);

    return total == (float)count ? 0 : fail(EX_SOFTWARE, "the daemon found %g of the ones", total);
}
