# libFuzzer targets. See README.md.
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang OR NOT GRED_SANITIZE MATCHES address)
    file(REMOVE ${CMAKE_CURRENT_BINARY_DIR}/enabled)
    return()
endif()
file(TOUCH ${CMAKE_CURRENT_BINARY_DIR}/enabled) # for conftest.py

# Compiles the sources of other targets once more, with coverage, into the objects NAME, which the
# linker prefers to the originals. Generated sources and the SIMD kernels are used as they are.
function(gred_add_fuzzed_library name)
    add_library(${name} OBJECT)
    foreach(original ${ARGN})
        get_target_property(sources ${original} SOURCES)
        get_target_property(folder ${original} SOURCE_DIR)
        foreach(source ${sources})
            if(EXISTS ${folder}/${source})
                target_sources(${name} PRIVATE ${folder}/${source})
            endif()
        endforeach()
    endforeach()
    target_link_libraries(${name} PUBLIC ${ARGN})
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link)
    set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# The program bin/fuzz_NAME, from fuzz_NAME.c and SOURCES.
function(gred_add_fuzzer name library)
    cmake_parse_arguments(arg "" "" "SOURCES" ${ARGN})
    add_executable(fuzz_${name} fuzz_${name}.c ${arg_SOURCES})
    target_link_libraries(fuzz_${name} PRIVATE ${library})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)
gred_add_fuzzed_library(fuzzed_server gred_server gred_engine gred_proto gred_core gred_cpu gred_gpu)

gred_add_fuzzer(framing fuzzed_server SOURCES frames.c conversation.c)
gred_add_fuzzer(request fuzzed_server SOURCES frames.c conversation.c mutator.c)
gred_add_fuzzer(planner fuzzed_server SOURCES frames.c mutator.c)
gred_add_fuzzer(lists fuzzed_server SOURCES ../unit/fenced.c)

gred_add_fuzzed_library(fuzzed_cli gred_cli)
target_link_libraries(fuzzed_cli PUBLIC gred_proto)
foreach(format npy npz safetensors pytorch index csv)
    gred_add_fuzzer(${format} fuzzed_cli SOURCES reading.c)
endforeach()
