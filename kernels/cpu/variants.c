#include <string.h>

#include "kernels/cpu/answers.h"
#include "lib/util.h"

#if defined(__x86_64__)
#define VARIANTS(V) V(avx512) V(avx2) V(baseline)
#elif defined(__aarch64__)
#define VARIANTS(V) V(neon)
#else
#define VARIANTS(V) V(baseline)
#endif

#define DECLARE(name)                                                            \
    extern const struct cpu_word_kernels cpu_words32_##name, cpu_words64_##name; \
    extern const struct cpu_edge_kernels cpu_edges_##name;                       \
    extern const struct cpu_answer_kernels cpu_answers32_##name, cpu_answers64_##name;
VARIANTS(DECLARE)

#define ROW(name)           \
    {#name,                 \
     &cpu_words32_##name,   \
     &cpu_words64_##name,   \
     &cpu_edges_##name,     \
     &cpu_answers32_##name, \
     &cpu_answers64_##name},
static const struct cpu_variant variants[] = {VARIANTS(ROW)};

/* How many of the variants, from the best down, this processor lacks instructions for. */
static int unsupported(void)
{
#if defined(__x86_64__)
    /* Every processor with AVX2 and FMA has F16C too. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 2;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return 1;
#endif
    return 0;
}

const struct cpu_variant *cpu_variant_at(int number)
{
    number += unsupported();
    return number < (int)GRED_COUNT(variants) ? &variants[number] : NULL;
}

const struct cpu_variant *cpu_variant_named(const char *name)
{
    const struct cpu_variant *variant;

    for (int number = 0; (variant = cpu_variant_at(number)); number++)
        if (strcmp(variant->name, name) == 0)
            break;
    return variant;
}
