/* Right programs get right answers from the simulator, and each kind of wrong one is caught. */
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"
#include "vendor.h"

#define OK(call) assert_int_equal(call, 0)
#define SCENARIO(name) static void name(const struct scenario *s __attribute__((unused)))

enum { WORDS = 8192, BYTES = WORDS * sizeof(int), POISON = -1 };

/* What one thread needs to run one kernel. */
struct rig {
    stream_handle stream;
    device_pointer data;
    int *host;
    char *image;
    module_handle module;
    function_handle function;
};

struct arguments {
    device_pointer data;
    int n;
};

static int wave(void)
{
    const char *text = getenv("GPUSIM_WAVE");
    return text ? atoi(text) : PICK(64, 32);
}

static const char *architecture(void)
{
    return PICK(wave() == 32 ? "gfx1030" : "gfx90a", "sm_90");
}

/* Returns the compiler's result, and its log on stderr. The caller frees the image. */
static int compile(char **image, const char *body, int bound, const char *target, const char *flag)
{
    char text[4][64];
    snprintf(text[0], sizeof *text, "-DBODY=%s", body);
    snprintf(text[1], sizeof *text, "-DWAVE=%d", wave());
    snprintf(text[2], sizeof *text, "-DBOUND=%d", bound);
    snprintf(text[3], sizeof *text, "--gpu-architecture=%s", target);
    const char *options[] = {text[0], text[1], text[2], text[3], flag};

    char *source = read_text(KERNELS_PATH);
    RTC(Program) program;
    OK(RTC(CreateProgram)(&program, source, "kernels.hpp", 0, NULL, NULL));
    free(source);
    int result = RTC(CompileProgram)(program, 5, options);
    size_t size;
    OK(RTC(GetProgramLogSize)(program, &size));
    char log[size];
    OK(RTC(GetProgramLog)(program, log));
    fputs(log, stderr);
    *image = NULL;
    if (result == 0) {
        OK(rtc_code_size(program, &size));
        *image = malloc(size);
        OK(rtc_code(program, *image));
    }
    OK(RTC(DestroyProgram)(&program));
    return result;
}

static void attach_to(int device)
{
    OK(gpu_init(0));
#ifdef __HIP_PLATFORM_AMD__
    OK(hipSetDevice(device));
#else
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
#endif
}

static void attach(void)
{
    attach_to(0);
}

/* HIP needs an image for as long as its module, which many scenarios never unload. */
static char *volatile images[4];

static void load(struct rig *rig, const char *body, int bound)
{
    static size_t loaded;

    assert_true(loaded < sizeof images / sizeof *images);
    OK(compile(&rig->image, body, bound, architecture(), CONTRACTION_OFF));
    images[loaded++] = rig->image;
    OK(gpu_module_load(&rig->module, rig->image));
    OK(gpu_module_function(&rig->function, rig->module, "test_kernel"));
}

static struct rig open_rig(const char *body)
{
    struct rig rig = {0};
    attach();
    OK(gpu_stream_create(&rig.stream, 1));
    OK(gpu_allocate(&rig.data, BYTES));
    OK(gpu_pinned_allocate((void **)&rig.host, BYTES, 0));
    if (body)
        load(&rig, body, 1024);
    return rig;
}

static void close_rig(struct rig rig)
{
    OK(gpu_stream_destroy(rig.stream));
    OK(gpu_free(rig.data));
    OK(gpu_pinned_free(rig.host));
    if (rig.module)
        OK(gpu_module_unload(rig.module));
}

static int launch_raw(struct rig rig, unsigned grid, unsigned block, int n, size_t size, void *end)
{
    struct arguments arguments = {rig.data, n};
    void *extra[] = {EXTRA(BUFFER_POINTER), &arguments, EXTRA(BUFFER_SIZE), &size, end};
    return gpu_launch(rig.function, grid, 1, 1, block, 1, 1, 0, rig.stream, NULL, extra);
}

static int launch(struct rig rig, unsigned grid, unsigned block, int n)
{
    return launch_raw(rig, grid, block, n, sizeof(struct arguments), EXTRA(END));
}

static void fetch(struct rig rig)
{
    OK(gpu_download(rig.host, rig.data, BYTES, rig.stream));
    OK(gpu_wait(rig.stream));
}

static void assert_sticky(int result, int error)
{
    size_t available, total;
    assert_int_equal(result, error);
    assert_int_equal(gpu_memory_info(&available, &total), error);
}

/* Kernels. */

static int count_wrong_sums(struct rig rig, int block, bool without_barrier)
{
    for (int i = 0; i < WORDS; i++)
        rig.host[i] = i;
    OK(gpu_upload(rig.data, rig.host, BYTES, rig.stream));
    OK(launch(rig, WORDS / block, block, without_barrier));
    fetch(rig);
    int wrong = 0;
    for (int i = 0; i < WORDS; i++)
        wrong += rig.host[i] != (i - i % block) * block + block * (block - 1) / 2;
    return wrong;
}

SCENARIO(sums_are_right)
{
    struct rig rig = open_rig("block_sum");
    for (int block = wave(); block <= 1024; block *= 2)
        assert_int_equal(count_wrong_sums(rig, block, false), 0);
    close_rig(rig);
}

static void *sum_on_own_stream(void *unused)
{
    sums_are_right(NULL);
    return unused;
}

SCENARIO(threads_share_the_device)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        OK(pthread_create(&threads[i], NULL, sum_on_own_stream, NULL));
    for (int i = 0; i < 3; i++)
        OK(pthread_join(threads[i], NULL));
}

SCENARIO(missing_barrier_shows)
{
    struct rig rig = open_rig("block_sum");
    assert_in_range(count_wrong_sums(rig, 2 * wave(), true), WORDS / 2, WORDS);
    close_rig(rig);
}

SCENARIO(arithmetic_is_exact)
{
    struct rig rig = open_rig("arithmetic");
    OK(launch(rig, 3, 1, 0x3f800800)); /* x = 1 + 2^-12, so x * x - 1 = 2^-11 + 2^-24 */
    fetch(rig);
    const int expected[] = {0x3a000000, 0x3a000400, 23, 41, 3};
    assert_memory_equal(rig.host, expected, sizeof expected);
    close_rig(rig);
}

SCENARIO(order_is_shuffled)
{
    enum { GRID = 60, BLOCK = 100 };
    struct rig rig = open_rig("take_a_number");
    int lanes_in_order = 0, blocks_in_order = 0;
    for (int round = 0; round < 10; round++) {
        OK(gpu_fill(rig.data, 0, sizeof(int), rig.stream));
        OK(launch(rig, GRID, BLOCK, 0));
        fetch(rig);
        assert_int_equal(rig.host[0], GRID * BLOCK);
        const int *place = rig.host + 1;
        for (int i = 0; i < GRID * BLOCK; i++)
            assert_int_not_equal(place[i], POISON);
        for (int i = 1; i < BLOCK; i++)
            lanes_in_order += place[i] == place[i - 1] + 1;
        for (int i = 1; i < GRID; i++)
            blocks_in_order += place[i * BLOCK] / BLOCK == place[(i - 1) * BLOCK] / BLOCK + 1;
    }
    assert_in_range(lanes_in_order, 0, 5 * BLOCK);
    assert_in_range(blocks_in_order, 0, 5 * GRID);
    close_rig(rig);
}

SCENARIO(kernel_is_caught)
{
    struct rig rig = open_rig(s->kernel);
    OK(launch(rig, 2, 128, s->n));
    assert_sticky(gpu_wait(rig.stream), s->error);
}

SCENARIO(launch_is_refused)
{
    struct rig rig = open_rig(NULL);
    load(&rig, "block_sum", s->n ?: 2048);
    assert_sticky(launch(rig, s->grid, s->block, 0), LAUNCH_FAILURE);
}

SCENARIO(other_vendors_end_marker)
{
    struct rig rig = open_rig("block_sum");
    assert_sticky(launch_raw(rig, 1, 64, 0, sizeof(struct arguments), PICK(NULL, (void *)3)),
                  LAUNCH_FAILURE);
}

SCENARIO(short_argument)
{
    assert_sticky(launch_raw(open_rig("block_sum"), 1, 64, 0, 8, EXTRA(END)), LAUNCH_FAILURE);
}

/* Memory and streams. */

SCENARIO(fresh_memory_is_poisoned)
{
    struct rig rig = open_rig("read_fresh_shared");
    assert_int_equal(rig.host[WORDS - 1], POISON);
    memset(rig.host, 0, BYTES);
    OK(gpu_fill(rig.data, 0, 3 * sizeof(int), rig.stream));
    OK(launch(rig, 2, 1, 0));
    fetch(rig);
    const int expected[] = {POISON, POISON, 0, POISON}; /* shared twice, filled, untouched */
    assert_memory_equal(rig.host, expected, sizeof expected);
    close_rig(rig);
}

SCENARIO(work_waits_for_its_own_stream)
{
    struct rig rig = open_rig(NULL), other = open_rig(NULL);
    rig.host[0] = 1;
    OK(gpu_upload(rig.data, rig.host, 4, rig.stream));
    rig.host[0] = 2; /* too early */
    OK(gpu_copy(rig.data + 4, rig.data, 4, rig.stream));
    OK(gpu_download(rig.host + 1, rig.data + 4, 4, rig.stream));
    OK(gpu_wait(other.stream));
    assert_int_equal(rig.host[1], POISON);
    OK(gpu_wait(rig.stream));
    assert_int_equal(rig.host[1], 2);
    close_rig(rig);
    close_rig(other);
}

SCENARIO(free_waits_for_every_stream)
{
    struct rig rig = open_rig(NULL);
    OK(gpu_fill(rig.data, 1, 4, rig.stream));
    OK(gpu_download(rig.host, rig.data, 4, rig.stream));
    OK(gpu_free(rig.data));
    assert_int_equal(rig.host[0], 0x01010101);
    rig.data = 0;
    close_rig(rig);
}

/* Unsanitized, so that the crash is the processor's and not a sanitizer's. */
__attribute__((no_sanitize("address", "undefined"))) SCENARIO(host_touches_device_memory)
{
    *(volatile int *)open_rig(NULL).data = 1;
}

SCENARIO(copy_from_pageable_memory)
{
    struct rig rig = open_rig(NULL);
    int pageable = 0;
    assert_sticky(gpu_upload(rig.data, &pageable, 4, rig.stream), ILLEGAL_ADDRESS);
}

SCENARIO(copy_past_pinned_memory)
{
    struct rig rig = open_rig(NULL);
    assert_sticky(gpu_download(rig.host + 1, rig.data, BYTES, rig.stream), ILLEGAL_ADDRESS);
}

SCENARIO(copy_across_registrations)
{
    static char pages[2][4096];
    struct rig rig = open_rig(NULL);
    OK(gpu_register(pages[0], sizeof pages[0], 0));
    OK(gpu_register(pages[1], sizeof pages[1], 0));
    OK(gpu_download(pages[1], rig.data, sizeof pages[1], rig.stream));
    assert_sticky(gpu_download(pages, rig.data, sizeof pages, rig.stream), ILLEGAL_ADDRESS);
}

SCENARIO(fill_past_device_memory)
{
    struct rig rig = open_rig(NULL);
    assert_sticky(gpu_fill(rig.data + 1, 0, BYTES, rig.stream), ILLEGAL_ADDRESS);
}

SCENARIO(overlapping_copy)
{
    struct rig rig = open_rig(NULL);
    assert_sticky(gpu_copy(rig.data + 4, rig.data, 8, rig.stream), ILLEGAL_ADDRESS);
}

SCENARIO(kernel_uses_freed_memory)
{
    struct rig rig = open_rig("store_at_n");
    device_pointer replacement;
    OK(gpu_free(rig.data));
    OK(gpu_allocate(&replacement, BYTES));
    OK(launch(rig, 1, 1, 0));
    assert_sticky(gpu_wait(rig.stream), ILLEGAL_ADDRESS);
}

SCENARIO(double_free)
{
    struct rig rig = open_rig(NULL);
    close_rig(rig);
    assert_sticky(gpu_free(rig.data), ILLEGAL_ADDRESS);
}

SCENARIO(double_pinned_free)
{
    struct rig rig = open_rig(NULL);
    close_rig(rig);
    assert_sticky(gpu_pinned_free(rig.host), ILLEGAL_ADDRESS);
}

SCENARIO(freed_stream)
{
    struct rig rig = open_rig(NULL);
    close_rig(rig);
    assert_sticky(gpu_wait(rig.stream), LAUNCH_FAILURE);
}

SCENARIO(freed_module)
{
    struct rig rig = open_rig("store_at_n");
    OK(gpu_module_unload(rig.module));
    assert_sticky(launch(rig, 1, 1, 0), LAUNCH_FAILURE);
}

SCENARIO(module_freed_under_a_launch)
{
    struct rig rig = open_rig("store_at_n");
    OK(launch(rig, 1, 1, 0));
    OK(gpu_module_unload(rig.module));
    assert_sticky(gpu_wait(rig.stream), LAUNCH_FAILURE);
}

SCENARIO(leaks_are_reported)
{
    assert_non_null(open_rig("store_at_n").module);
}

SCENARIO(memory_runs_out)
{
    struct rig rig = open_rig(NULL);
    size_t available, total;
    OK(gpu_memory_info(&available, &total));
    assert_int_equal(total, 100000);
    assert_int_equal(available, total - BYTES);
    device_pointer more;
    assert_int_equal(gpu_allocate(&more, available + 1),
                     PICK(hipErrorOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
    close_rig(rig);
    OK(gpu_allocate(&more, total));
    OK(gpu_free(more));
}

SCENARIO(another_process_fills_an_export)
{
    struct rig rig = open_rig(NULL);
    ipc_handle handle;
    device_pointer mapped;
    OK(gpu_fill(rig.data, 1, 8, rig.stream));
    OK(gpu_wait(rig.stream));
    OK(gpu_export(&handle, rig.data + 1024));
    assert_int_not_equal(gpu_import(&mapped, handle), 0); /* not in the exporter */

    pid_t child = fork();
    if (child == 0) {
        int word = 7;
        _exit(gpu_import(&mapped, handle) || gpu_upload_now(mapped + 4, &word, 4) ||
              gpu_upload_now(mapped + BYTES - 4, &word, 4) || gpu_import_close(mapped));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    fetch(rig);
    const int expected[] = {0x01010101, 7, POISON};
    assert_memory_equal(rig.host, expected, sizeof expected);
    assert_int_equal(rig.host[WORDS - 1], 7);
    close_rig(rig);
    assert_int_equal(gpu_import(&mapped, handle),
                     PICK(hipErrorInvalidValue, CUDA_ERROR_INVALID_VALUE));
}

/* The device and the compiler. */

SCENARIO(devices_differ)
{
    char name[64], bus_id[16];
    attach_to(1);
    OK(gpu_device_name(name, sizeof name, 1));
    assert_non_null(strstr(name, " #1"));
    OK(gpu_device_bus_id(bus_id, sizeof bus_id, 1));
    assert_string_equal(bus_id, "0000:11:00.0");
    assert_int_not_equal(gpu_device_bus_id(bus_id, sizeof bus_id, 2), 0);
}

SCENARIO(stream_of_another_device)
{
    struct rig rig = open_rig(NULL);
    attach_to(1);
    assert_sticky(gpu_wait(rig.stream), LAUNCH_FAILURE);
}

SCENARIO(memory_of_another_device)
{
    struct rig rig = open_rig(NULL);
    attach_to(1);
    OK(gpu_stream_create(&rig.stream, 1));
    assert_sticky(gpu_fill(rig.data, 0, 4, rig.stream), LAUNCH_FAILURE);
}

SCENARIO(device_describes_itself)
{
    int count, device;
    char name[64];
    const char *text;
    attach();
    OK(gpu_device_count(&count));
    assert_int_equal(count, 1);
    assert_int_not_equal(gpu_device_get(&device, 1), 0);
    OK(gpu_device_get(&device, 0));
    OK(gpu_device_name(name, sizeof name, device));
    assert_non_null(strstr(name, "simulated"));
#ifdef __HIP_PLATFORM_AMD__
    hipDeviceProp_t properties;
    OK(hipGetDeviceProperties(&properties, device));
    assert_string_equal(properties.gcnArchName, architecture());
    text = hipGetErrorString(ILLEGAL_ADDRESS);
#else
    int major;
    OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    assert_int_equal(major, 9);
    OK(cuGetErrorString(ILLEGAL_ADDRESS, &text));
#endif
    assert_string_equal(text, "illegal memory access");
}

SCENARIO(no_device)
{
    assert_int_equal(gpu_init(0), PICK(hipErrorNoDevice, CUDA_ERROR_NO_DEVICE));
}

#ifndef __HIP_PLATFORM_AMD__
static void *ask_for_memory(void *expected)
{
    size_t available, total;
    assert_int_equal(cuMemGetInfo(&available, &total), (uintptr_t)expected);
    return NULL;
}

SCENARIO(each_thread_needs_a_context)
{
    ask_for_memory((void *)CUDA_ERROR_NOT_INITIALIZED);
    attach();
    pthread_t thread;
    OK(pthread_create(&thread, NULL, ask_for_memory, (void *)CUDA_ERROR_INVALID_CONTEXT));
    OK(pthread_join(thread, NULL));
    ask_for_memory((void *)CUDA_SUCCESS);
    OK(cuDevicePrimaryCtxRelease(0));
    ask_for_memory((void *)CUDA_ERROR_INVALID_CONTEXT);
}
#endif

SCENARIO(contraction_must_be_off)
{
    char *image;
    const char *other_vendors = PICK("--fmad=false", "-ffp-contract=off");
    assert_int_equal(compile(&image, "block_sum", 64, architecture(), other_vendors),
                     RTC_ERROR(INVALID_OPTION));
    free(image);
}

SCENARIO(compile_fails)
{
    char *image;
    assert_int_equal(compile(&image, s->kernel, 64, architecture(), CONTRACTION_OFF), s->error);
    free(image);
}

SCENARIO(foreign_images_are_refused)
{
    struct rig rig = open_rig("block_sum");
    function_handle function;
    assert_int_equal(gpu_module_function(&function, rig.module, "other"),
                     PICK(hipErrorNotFound, CUDA_ERROR_NOT_FOUND));
    char *image;
    module_handle module;
    OK(compile(&image, "block_sum", 64, PICK("gfx906", "sm_80"), CONTRACTION_OFF));
    assert_int_equal(gpu_module_load(&module, image),
                     PICK(hipErrorNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
    free(image);
    assert_int_equal(gpu_module_load(&module, "neither an image nor PTX"),
                     PICK(hipErrorInvalidImage, CUDA_ERROR_INVALID_IMAGE));
    close_rig(rig);
}

/* CUDA copies an image when it loads it, and HIP does not. */
SCENARIO(image_is_overwritten)
{
    struct rig rig = open_rig("block_sum");
    function_handle function;
    rig.image[0] = 0;
    assert_int_equal(gpu_module_function(&function, rig.module, "test_kernel"),
                     PICK(LAUNCH_FAILURE, 0));
    PICK((void)0, close_rig(rig));
}

SCENARIO(objects_are_cached)
{
    char *image;
    glob_t cached;
    OK(compile(&image, "store_at_n", 1024, PICK("gfx906", "sm_80"), CONTRACTION_OFF));
    free(image);
    OK(glob("cache/*", 0, NULL, &cached));
    sums_are_right(NULL);
    OK(glob("cache/*", GLOB_APPEND, NULL, &cached));
    assert_int_equal(cached.gl_pathc, 1 + 2);

    /* Put the sum in the store's place: only a cache hit can now make the "store" add. */
    char **paths = cached.gl_pathv;
    OK(rename(paths[strcmp(paths[0], paths[1]) == 0 ? 2 : 1], paths[0]));
    globfree(&cached);
    struct rig rig = open_rig("store_at_n");
    assert_int_equal(count_wrong_sums(rig, 64, false), 0);
    close_rig(rig);
}

/* Injected faults and the log. */

SCENARIO(second_wait_is_faulty)
{
    struct rig rig = open_rig(NULL);
    OK(gpu_wait(rig.stream));
    if (s->signal == SIGALRM)
        ualarm(100000, 0);
    assert_int_equal(gpu_wait(rig.stream), PICK(hipErrorUnknown, CUDA_ERROR_UNKNOWN));
    OK(gpu_wait(rig.stream));
    close_rig(rig);
}

SCENARIO(second_launch_is_corrupt)
{
    struct rig rig = open_rig("store_at_n");
    OK(launch(rig, 1, 1, 0));
    OK(launch(rig, 1, 1, 1));
    fetch(rig);
    const int expected[] = {1, 0, POISON};
    assert_memory_equal(rig.host, expected, sizeof expected);
    close_rig(rig);
}

SCENARIO(traffic_is_counted)
{
    OK(setenv("GPUSIM_LOG", "log", 1));
    struct rig rig = open_rig("load_n_apart");
    OK(launch(rig, 1, 64, 1));
    OK(launch(rig, 1, 64, 8));
    OK(gpu_wait(rig.stream));
    assert_file_matches("log", "*\nloads allocation=1 bytes=512 wide=0 requests=4 sectors=20\n"
                               "*loads allocation=1 bytes=512 wide=0 requests=4 sectors=128\n*");
    assert_file_matches("log", "*\nstores allocation=1 bytes=512 wide=0 requests=4 sectors=4\n*");
    close_rig(rig);
}

SCENARIO(events_are_logged)
{
    struct rig rig = open_rig("store_at_n"), other = open_rig(NULL);
    assert_file_matches("log", "*\ncall " COMPILE_NAME
                               "\ncompile -DBODY=store_at_n -DWAVE=?? -DBOUND=1024\n*");
    OK(truncate("log", 0));
    OK(launch(rig, 3, 5, 0));
    OK(gpu_fill(other.data, 0, 4, other.stream));
    OK(gpu_wait(rig.stream));
    OK(gpu_fill(other.data, 0, 4, other.stream));
    assert_file_matches(
        "log", "call " PICK("hipModule",
                            "cu") "LaunchKernel\n"
                                  "launch grid=3 block=5 -DBODY=store_at_n -DWAVE=?? -DBOUND=1024\n"
                                  "call *MemsetD8Async\noverlap\ncall " WAIT_NAME
                                  "\nwait spinning\ncall *MemsetD8Async\n");
    close_rig(rig);
    close_rig(other);
}

#define RUN(function) .name = #function, .run = function
#define VIOLATION(pattern) .says = "gpusim: violation: " pattern "\n"
#define BAD_KERNEL(body, argument, code, pattern)                                                  \
    {                                                                                              \
#body " " #argument, kernel_is_caught, VIOLATION(pattern), .kernel = #body, .n = argument, \
                                                                   .error = code                   \
    }
#define BAD_SIZE(blocks, threads)                                                               \
    {                                                                                           \
        "launch " #blocks " x " #threads, launch_is_refused, VIOLATION("illegal launch size*"), \
            .grid = blocks, .block = threads                                                    \
    }

static const struct scenario scenarios[] = {
    {RUN(sums_are_right)},
    {RUN(threads_share_the_device)},
    {RUN(missing_barrier_shows)},
    {RUN(arithmetic_is_exact)},
    {RUN(order_is_shuffled)},

    BAD_KERNEL(store_at_n, WORDS, ILLEGAL_ADDRESS, "out-of-bounds access of 4 bytes*"),
    BAD_KERNEL(store_at_n, -1, ILLEGAL_ADDRESS, "out-of-bounds access of 4 bytes*"),
    BAD_KERNEL(load_vector_at_n, 8, ILLEGAL_ADDRESS, "misaligned access of 16 bytes*"),
    BAD_KERNEL(exit_before_barrier, 1, LAUNCH_FAILURE, "divergence*has exited*at a barrier"),
    BAD_KERNEL(exit_before_barrier, 64, LAUNCH_FAILURE, "divergence*has exited*"),
    BAD_KERNEL(two_barriers, 1, LAUNCH_FAILURE, "divergence*at a barrier elsewhere"),
    BAD_KERNEL(two_barriers, 64, LAUNCH_FAILURE, "divergence*at a barrier elsewhere"),
    BAD_KERNEL(two_ways_to_one_shuffle, 16, LAUNCH_FAILURE, "divergence*at a shuffle elsewhere"),
    BAD_KERNEL(shuffle_or_barrier, 16, LAUNCH_FAILURE, "divergence*at a shuffle*at a barrier"),
    BAD_KERNEL(illegal_shuffle, 0, LAUNCH_FAILURE, "illegal shuffle*"),

    BAD_SIZE(0, 64),
    BAD_SIZE(1, 0),
    BAD_SIZE(1, 1025),
#ifdef __HIP_PLATFORM_AMD__
    BAD_SIZE(1u << 22, 1024),
#else
    BAD_SIZE(1u << 31, 1),
    {RUN(each_thread_needs_a_context)},
#endif
    {RUN(launch_is_refused), VIOLATION("*launch bound of 64"), .grid = 1, .block = 65, .n = 64},
    {RUN(other_vendors_end_marker), VIOLATION("*end marker*")},
    {RUN(short_argument), VIOLATION("an argument of 8 bytes*")},

    {RUN(fresh_memory_is_poisoned)},
    {RUN(work_waits_for_its_own_stream)},
    {RUN(free_waits_for_every_stream)},
    {RUN(host_touches_device_memory), .signal = SIGSEGV},
    {RUN(copy_from_pageable_memory), VIOLATION("*out of bounds of pinned memory")},
    {RUN(copy_across_registrations), VIOLATION("*out of bounds of pinned memory")},
    {RUN(copy_past_pinned_memory), VIOLATION("*out of bounds of pinned memory")},
    {RUN(fill_past_device_memory), VIOLATION("*out of bounds of device memory")},
    {RUN(overlapping_copy), VIOLATION("*overlaps its source")},
    {RUN(kernel_uses_freed_memory), VIOLATION("out-of-bounds access*")},
    {RUN(double_free), VIOLATION("double or invalid free of device*")},
    {RUN(double_pinned_free), VIOLATION("double or invalid free of pinned*")},
    {RUN(freed_stream), VIOLATION("use of freed or unknown stream 1")},
    {RUN(image_is_overwritten), PICK(VIOLATION("module 1 has outlived its image"), .says = NULL)},
    {RUN(freed_module), VIOLATION("use of freed or unknown module 1")},
    {RUN(module_freed_under_a_launch), VIOLATION("use of freed or unknown module 1")},
    {RUN(leaks_are_reported), .says = "gpusim: leak: device allocation 1, 32768 bytes\n"
                                      "gpusim: leak: pinned allocation 1, 32768 bytes\n"
                                      "gpusim: leak: stream 1\n"
                                      "gpusim: leak: module 1\n"},
    {RUN(memory_runs_out), .setting = "GPUSIM_MEMORY=100000"},

    {RUN(another_process_fills_an_export)},

    {RUN(device_describes_itself)},
    {RUN(devices_differ), .setting = "GPUSIM_DEVICES=2"},
    {RUN(stream_of_another_device), VIOLATION("*device 1 uses a stream of device 0"),
     .setting = "GPUSIM_DEVICES=2"},
    {RUN(memory_of_another_device), VIOLATION("*device 1 uses a device allocation of device 0"),
     .setting = "GPUSIM_DEVICES=2"},
    {RUN(no_device), .setting = "GPUSIM_DEVICES=0"},
    {RUN(contraction_must_be_off), .says = "*must include " CONTRACTION_OFF "*"},
    {RUN(compile_fails), .says = "*kernels.hpp:*undeclared*", .kernel = "undeclared",
     .error = RTC_ERROR(COMPILATION)},
    {RUN(foreign_images_are_refused)},
    {RUN(objects_are_cached), .setting = "GPUSIM_OBJECT_CACHE=cache"},

    {"injected failure", second_wait_is_faulty, .setting = "GPUSIM_FAULT=" WAIT_NAME ":2:fail"},
    {"injected hang", second_wait_is_faulty, .setting = "GPUSIM_FAULT=" WAIT_NAME ":2:hang",
     .signal = SIGALRM},
    {"injected crash", second_wait_is_faulty, .says = "gpusim: injected crash*",
     .setting = "GPUSIM_FAULT=" WAIT_NAME ":2:crash", .signal = SIGABRT},
    {"injected compiler failure", compile_fails, .setting = "GPUSIM_FAULT=" COMPILE_NAME ":*:fail",
     .kernel = "block_sum", .error = RTC_ERROR(INTERNAL_ERROR)},
    {RUN(second_launch_is_corrupt), .setting = "GPUSIM_CORRUPT=2"},
    {RUN(traffic_is_counted), .setting = "GPUSIM_TRAFFIC=1"},
    {RUN(events_are_logged), .setting = "GPUSIM_LOG=log"},
};

int main(void)
{
    return run_scenarios(scenarios, sizeof scenarios / sizeof *scenarios);
}
