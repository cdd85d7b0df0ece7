/*
 * PTX's state spaces, barriers and shuffles. translate.py defines SHARED_SIZES, LOCAL_SIZES and
 * PARAM_SIZES before this: the size of each variable in that space.
 *
 * Variables lie 1 MiB apart, so an index that runs past one is caught instead of reaching the next.
 * Shared memory remembers who has used each byte since the last barrier, so a race is caught in
 * whatever order the threads happen to run.
 */

/* The simulator fills .bss with 0xff before each block, so this one variable must lie elsewhere. */
static const gpusim_runtime *gpusim __attribute__((section(".data")));
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

enum space { GLOBAL, LOCAL, SHARED, PARAM, GENERIC };

/* A generic address has its space in the top two bits. */
#define window_of(space) ((u64)(space) << 62)
#define VARIABLE_BITS 20
#define address_of_variable(number) ((number) + 1ull << VARIABLE_BITS)

/* Each list ends with 0. */
static constexpr u32 shared_sizes[] = {SHARED_SIZES 0};
static constexpr u32 local_sizes[] = {LOCAL_SIZES 0};
static constexpr u32 param_sizes[] = {PARAM_SIZES 0};

static constexpr u32 total_of(const u32 *sizes)
{
    return *sizes ? *sizes + total_of(sizes + 1) : 1;
}

struct thread_state {
    const u8 *param;
    u32 barriers; /* that it has passed */
    u8 local[total_of(local_sizes)];
};

struct place {
    thread_state &thread;
    enum space space;
    u64 address;
};

/* An argument or the result of a call. */
template <int SIZE> struct argument {
    u8 bytes[SIZE];
};

/* ---- Shared memory ---- */

enum : u32 { SEVERAL_THREADS = ~0u };

/* Who read or wrote a byte last, and after how many barriers. A fresh one has a count of ~0. */
struct use {
    u32 barriers, thread;
};

static u8 shared[total_of(shared_sizes)];
static use reads[sizeof shared], writes[sizeof shared], updates[sizeof shared];

static bool is_by_another(use earlier, use now)
{
    return earlier.barriers == now.barriers && earlier.thread != now.thread;
}

/* An atomic update races with every access but another such update. */
static bool update_races(u32 at, use now)
{
    updates[at] = {now.barriers, is_by_another(updates[at], now) ? SEVERAL_THREADS : now.thread};
    return is_by_another(reads[at], now) || is_by_another(writes[at], now);
}

/* `stored` is NULL for a load. Several threads may store the same value. */
static bool races(u32 at, use now, const u8 *stored)
{
    bool was_read = is_by_another(reads[at], now), was_written = is_by_another(writes[at], now);

    if (is_by_another(updates[at], now))
        return true;
    if (!stored) {
        reads[at] = {now.barriers, was_read ? SEVERAL_THREADS : now.thread};
        return was_written;
    }
    writes[at] = {now.barriers, was_written ? SEVERAL_THREADS : now.thread};
    return was_read || (was_written && *stored != shared[at]);
}

/* ---- Loads and stores ---- */

/* Where an access lies among the variables of one space, laid end to end. */
static u32 offset_in(const u32 *sizes, u64 address, u32 size)
{
    u32 offset = 0, within = address % (1 << VARIABLE_BITS);

    for (u64 number = 1; *sizes && number != address >> VARIABLE_BITS; number++)
        offset += *sizes++;
    if (within + size > *sizes)
        gpusim->fault("out-of-bounds", address, size);
    if (within % size)
        gpusim->fault("misaligned", address, size);
    return offset + within;
}

static u8 *bytes_at(place at, u32 size, const u8 *stored, bool is_atomic = false)
{
    enum space space = at.space == GENERIC ? (enum space)(at.address >> 62) : at.space;
    u64 address = at.space == GENERIC ? at.address - window_of(space) : at.address;

    if (space == GLOBAL)
        return (u8 *)gpusim->access(address, size, size, stored != nullptr);
    if (space == LOCAL)
        return at.thread.local + offset_in(local_sizes, address, size);
    if (space == PARAM && stored)
        gpusim->fault("read-only", address, size);
    if (space == PARAM)
        return (u8 *)at.thread.param + offset_in(param_sizes, address, size);

    u32 offset = offset_in(shared_sizes, (u32)address, size);
    use now = {at.thread.barriers, gpusim->thread_index.x};

    for (u32 i = 0; i < size; i++)
        if (is_atomic ? update_races(offset + i, now)
                      : races(offset + i, now, stored ? stored + i : nullptr))
            gpusim->fault("racing shared-memory", address, size);
    return shared + offset;
}

INLINE u8 *bytes_at(u8 *of_argument, u32, const u8 *)
{
    return of_argument;
}

template <int COUNT> struct registers {
    u64 at[COUNT];
};

/* A signed integer is extended. Anything else keeps its bits, a NaN too. */
template <class T, int COUNT, class Place> static registers<COUNT> load(Place place)
{
    const u8 *bytes = bytes_at(place, COUNT * sizeof(T), nullptr);
    registers<COUNT> got = {};

    for (int i = 0; i < COUNT; i++) {
        __builtin_memcpy(&got.at[i], bytes + i * sizeof(T), sizeof(T));
        if constexpr (!is_float<T>)
            got.at[i] = (T)got.at[i];
    }
    return got;
}

template <class T, int COUNT, class Place> static void store(Place place, registers<COUNT> values)
{
    u8 bytes[COUNT * sizeof(T)];

    for (int i = 0; i < COUNT; i++)
        __builtin_memcpy(bytes + i * sizeof(T), &values.at[i], sizeof(T));
    __builtin_memcpy(bytes_at(place, sizeof bytes, bytes), bytes, sizeof bytes);
}

/* ---- Between threads ---- */

/* Returns the old value. */
template <class T, class Operation> static u64 update(place at, Operation operation, u64 operand)
{
    T old, updated = 0;
    u8 *bytes = bytes_at(at, sizeof(T), (const u8 *)&updated, true);

    __builtin_memcpy(&old, bytes, sizeof old);
    updated = (T)operation(old, operand, 0);
    __builtin_memcpy(bytes, &updated, sizeof updated);
    return old;
}

INLINE void barrier(thread_state &thread)
{
    gpusim->barrier();
    thread.barriers++;
}

/* Only over a whole warp, which a `clamp` of 31 means. The simulator refuses a width of 0. */
INLINE u64 butterfly(u32 value, u32 distance, u32 clamp, u32 members)
{
    return (u32)gpusim->shuffle_xor(members, value, distance % 32, clamp == 31 ? 32 : 0);
}

#define PTX_ENTRY(kernel, most_threads)                                                    \
    static void run(const gpusim_runtime *runtime, const void *argument)                   \
    {                                                                                      \
        thread_state thread = {(const u8 *)argument};                                      \
                                                                                           \
        gpusim = runtime;                                                                  \
        function_##kernel(thread);                                                         \
    }                                                                                      \
    extern "C" __attribute__((visibility("default"))) const gpusim_entry gpusim_kernel = { \
        #kernel, most_threads, param_sizes[0], run, __bss_start, _end};
