#include "kernels/cpu/simd/order/tables.h"

#include <string.h>

#include "variants.h" /* generated; see kernels/cpu/simd/variants.c */

#define DECLARE(name)                                                           \
    extern const struct cpu_key_kernels cpu_keys_32_##name, cpu_keys_64_##name; \
    extern const struct cpu_bin_kernels cpu_bins_##name;
VARIANTS(DECLARE)

#define ROW(name) {#name, &cpu_keys_32_##name, &cpu_keys_64_##name, &cpu_bins_##name},
static const struct cpu_order_tables tables[] = {VARIANTS(ROW)};

const struct cpu_order_tables *cpu_order_tables_of(const struct cpu_variant *variant)
{
    const struct cpu_order_tables *found = tables;

    while (strcmp(found->name, variant->name) != 0)
        found++;
    return found;
}
