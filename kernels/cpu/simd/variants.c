#include <string.h>

#include "kernels/cpu/simd/kernels.h"
#include "lib/util.h"
#include "variants.h" /* generated: VARIANTS(V) lists those that are built, from the best down */

#define EXTREMES(prefix, name)                                                                  \
    prefix cpu_extremes_8_##name, prefix cpu_extremes_16_##name, prefix cpu_extremes_32_##name, \
        prefix cpu_extremes_64_##name
#define DECLARE(name)                                                            \
    extern const struct cpu_word_kernels cpu_words32_##name, cpu_words64_##name; \
    extern const struct cpu_io_kernels cpu_io_##name;                            \
    extern const struct cpu_extreme_kernels EXTREMES(, name);
VARIANTS(DECLARE)

#define ROW(name) \
    {#name, &cpu_words32_##name, &cpu_words64_##name, &cpu_io_##name, {EXTREMES(&, name)}},
static const struct cpu_variant variants[] = {VARIANTS(ROW)};

static bool can_run(const struct cpu_variant *variant)
{
#if defined(__x86_64__)
    /* Every processor with AVX2 and FMA has F16C too. */
    if (strcmp(variant->name, "avx2") == 0)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (strcmp(variant->name, "avx512") == 0)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    (void)variant;
    return true;
}

const struct cpu_variant *cpu_variant_at(int number)
{
    for (size_t i = 0; i < GRED_COUNT(variants); i++)
        if (can_run(&variants[i]) && number-- == 0)
            return &variants[i];
    return NULL;
}

const struct cpu_variant *cpu_variant_named(const char *name)
{
    const struct cpu_variant *variant;

    for (int number = 0; (variant = cpu_variant_at(number)); number++)
        if (strcmp(variant->name, name) == 0)
            break;
    return variant;
}

/* On the Xeons of the Skylake family, one core writes more slowly with them than without. */
bool cpu_gains_by_streaming(void)
{
#if defined(__x86_64__)
    return !__builtin_cpu_is("skylake-avx512") && !__builtin_cpu_is("cascadelake") &&
           !__builtin_cpu_is("cooperlake");
#else
    return true;
#endif
}
