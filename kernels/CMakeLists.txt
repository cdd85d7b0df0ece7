# Kernels include every fold and row operator through this header.
file(GLOB operators CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} math/operators/*.h)
list(TRANSFORM operators REPLACE "(.+)" "#include \"\\1\"\n")
string(JOIN "" includes ${operators})
file(CONFIGURE OUTPUT all_operators.h CONTENT "${includes}")

# Reads a table of lib/work.h. Sets TABLE to the names in it, and TABLE_NAME to each one's traits.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../lib/work.h)
function(gred_read_table table)
    file(READ ${PROJECT_SOURCE_DIR}/lib/work.h text)
    string(REGEX MATCH "#define GRED_${table}[^#]*" text "${text}")
    string(REGEX MATCHALL "\n +[FR]\\([^\n]*\\)" rows "${text}")
    foreach(row ${rows})
        string(REPLACE " " "" row "${row}")
        string(REGEX MATCH "\\(([^,]+),.*,([^,]+)\\)" row "${row}")
        list(APPEND names ${CMAKE_MATCH_1})
        set(${table}_${CMAKE_MATCH_1} "(${CMAKE_MATCH_2})" PARENT_SCOPE)
    endforeach()
    set(${table} ${names} PARENT_SCOPE)
endfunction()
gred_read_table(NARROW_FOLDS)
gred_read_table(WIDE_FOLDS)
gred_read_table(ROW_OPERATORS)

add_library(gred_cpu STATIC cpu/buckets.c cpu/check.c cpu/choice.c cpu/cost.c cpu/cpu.c
    cpu/extremes.c cpu/fold.c cpu/group_plan.c cpu/groups.c cpu/labels.c cpu/members.c
    cpu/partition.c cpu/ranks.c cpu/rows.c cpu/segments.c cpu/select.c cpu/states.c cpu/targets.c
    cpu/tiles.c cpu/tiling.c cpu/simd/variants.c)
target_sources(gred_cpu PRIVATE cpu/order/histogram.c cpu/order/plan.c cpu/order/quantiles.c
    cpu/order/reading.c cpu/order/results.c cpu/order/search.c cpu/simd/order/tables.c)
target_sources(gred_cpu PRIVATE cpu/pairs/blocks.c cpu/pairs/columns.c cpu/pairs/contrasts.c
    cpu/pairs/rows.c cpu/pairs/search.c cpu/pairs/search_plan.c cpu/pairs/seekers.c
    cpu/pairs/shortlist.c)
target_link_libraries(gred_cpu PUBLIC gred_core m)

# Instrumented, the inlined folds take Clang many minutes to build; not inlined, they run slowly.
option(GRED_SANITIZE_SIMD "Apply GRED_SANITIZE to the SIMD folds too" OFF)

# Compiles cpu/simd/SOURCE.c for the instruction set VARIANT, with words of BITS (0 if it has none)
# and any further defines. NAME tells the copies of one source apart.
function(gred_add_simd variant bits source name)
    string(MAKE_C_IDENTIFIER gred_${variant}_${bits}_${source}${name} target)
    add_library(${target} OBJECT cpu/simd/${source}.c)
    target_compile_definitions(${target} PRIVATE VARIANT=${variant} WORD_BITS=${bits} ${ARGN})
    if(bits AND GRED_SANITIZE AND GRED_SANITIZE_SIMD)
        target_compile_definitions(${target} PRIVATE ROLLED OUTLINED)
        target_compile_options(${target} PRIVATE -Wno-unused-function)
    elseif(bits AND GRED_SANITIZE)
        target_compile_definitions(${target} PRIVATE ROLLED)
        target_compile_options(${target} PRIVATE -fno-sanitize=all)
    endif()
    # Neither -fno option changes a result. Folds share one signature, so most ignore part of it.
    target_compile_options(${target} PRIVATE ${flags_${variant}}
        -falign-loops=32 -fno-math-errno -fno-trapping-math -Wno-unused-parameter)
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(${target} PRIVATE gred_core)
    target_sources(gred_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

file(GLOB fast_paths CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} cpu/simd/fast/*.h)
function(gred_add_folds variant bits table)
    foreach(fold ${${table}})
        set(defines FOLD=${fold} FOLD_TRAITS=${${table}_${fold}})
        if(kernels/cpu/simd/fast/${fold}.h IN_LIST fast_paths)
            list(APPEND defines FAST_PATHS="kernels/cpu/simd/fast/${fold}.h")
        endif()
        if(NOT defines MATCHES GRED_IS_SUMMARY)
            gred_add_simd(${variant} ${bits} fold _${fold} ${defines})
        endif()
    endforeach()
endfunction()

function(gred_add_variant variant)
    foreach(bits 32 64)
        gred_add_simd(${variant} ${bits} words "")
        gred_add_simd(${variant} ${bits} order/keys "")
        gred_add_simd(${variant} ${bits} pairs/sums "")
        gred_add_folds(${variant} ${bits} NARROW_FOLDS)
        foreach(row ${ROW_OPERATORS})
            gred_add_simd(${variant} ${bits} row_operator _${row}
                ROW=${row} ROW_TRAITS=${ROW_OPERATORS_${row}})
        endforeach()
    endforeach()
    gred_add_folds(${variant} 64 WIDE_FOLDS)
    foreach(bits 8 16 32 64)
        gred_add_simd(${variant} 64 extremes/extremes _${bits} KEY_BITS=${bits})
    endforeach()
    gred_add_simd(${variant} 64 summary "")
    gred_add_simd(${variant} 64 order/binning "")
    gred_add_simd(${variant} 32 min_max "")
    gred_add_simd(${variant} 0 load_store "")
endfunction()

# From the best down. Fewer build much sooner, for tests on a processor that can run one of them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(variants avx512 avx2 baseline)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(variants neon)
else()
    set(variants baseline)
endif()
set(GRED_CPU_VARIANTS "$ENV{GRED_CPU_VARIANTS}" CACHE STRING "Build only these of: ${variants}")
if(GRED_CPU_VARIANTS)
    set(variants ${GRED_CPU_VARIANTS})
endif()

set(flags_avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
set(flags_avx2 -mavx2 -mfma -mf16c)
foreach(variant ${variants})
    gred_add_variant(${variant})
    string(APPEND listed " V(${variant})")
endforeach()
file(CONFIGURE OUTPUT variants.h CONTENT "#define VARIANTS(V)${listed}\n")
target_include_directories(gred_cpu PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/kernel/*.hpp gpu/passes/*.hpp gpu/groups.h
    gpu/launch.h gpu/order.h gpu/search.h math/*.h math/operators/*.h)
add_custom_command(
    OUTPUT gpu_source.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=gpu_source.c
            -P ${CMAKE_CURRENT_SOURCE_DIR}/gpu/embed.cmake
    DEPENDS gpu/embed.cmake ${gpu_sources} ${CMAKE_CURRENT_BINARY_DIR}/all_operators.h
            ../lib/work.h ../lib/locate.h ../lib/list_rules.h
            ../lib/include/gpureduce/types.h)
add_library(gred_gpu STATIC gpu/launch.c gpu/partition.c gpu/sides.c gpu/strategy.c gpu/tuning.c
    gpu/check.c gpu/group_plan.c gpu/own_passes.c gpu/sort_plan.c gpu/transfers.c
    gpu/order_plan.c gpu/tally_plan.c gpu/pairs.c gpu/search_plan.c gpu_source.c)
target_link_libraries(gred_gpu PUBLIC gred_core)
