add_library(gred_cpu STATIC cpu/cost.c cpu/cpu.c cpu/partition.c cpu/targets.c cpu/fold.c cpu/rows.c
    cpu/select.c cpu/tiles.c cpu/tiling.c cpu/simd/variants.c)
target_link_libraries(gred_cpu PUBLIC gred_core m)

# Instrumented, the inlined folds take Clang many minutes to build; not inlined, they run slowly.
option(GRED_SANITIZE_SIMD "Apply GRED_SANITIZE to the SIMD folds too" OFF)

# Compiles the SIMD sources once more, for one instruction set.
function(gred_add_variant name)
    foreach(part words32 words64 edges)
        set(target gred_${name}_${part})
        if(part STREQUAL edges)
            add_library(${target} OBJECT cpu/simd/load_store.c)
        else()
            string(REPLACE words "" bits ${part})
            add_library(${target} OBJECT cpu/simd/words.c cpu/simd/answers.c)
            target_compile_definitions(${target} PRIVATE WORD_BITS=${bits})
            if(GRED_SANITIZE AND GRED_SANITIZE_SIMD)
                target_compile_definitions(${target} PRIVATE ROLLED OUTLINED)
                target_compile_options(${target} PRIVATE -Wno-unused-function)
            elseif(GRED_SANITIZE)
                target_compile_definitions(${target} PRIVATE ROLLED)
                target_compile_options(${target} PRIVATE -fno-sanitize=all)
            endif()
        endif()
        target_compile_definitions(${target} PRIVATE VARIANT=${name})
        # Neither -fno option changes a result. Folds share one signature, so most ignore part of it.
        target_compile_options(${target} PRIVATE ${ARGN}
            -falign-loops=32 -fno-math-errno -fno-trapping-math -Wno-unused-parameter)
        target_link_libraries(${target} PRIVATE gred_core)
        target_sources(gred_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
    endforeach()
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
    gred_add_variant(${variant} ${flags_${variant}})
    string(APPEND listed " V(${variant})")
endforeach()
file(CONFIGURE OUTPUT variants.h CONTENT "#define VARIANTS(V)${listed}\n")
target_include_directories(gred_cpu PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/kernel/*.hpp gpu/launch.h math/*.h)
add_custom_command(
    OUTPUT gpu_source.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=gpu_source.c
            -P ${CMAKE_CURRENT_SOURCE_DIR}/gpu/embed.cmake
    DEPENDS gpu/embed.cmake ${gpu_sources} ../lib/work.h ../lib/locate.h
            ../lib/include/gpureduce/types.h)
add_library(gred_gpu STATIC gpu/strategy.c gpu/tuning.c gpu_source.c)
target_link_libraries(gred_gpu PUBLIC gred_core)
