# Stand-in GPU runtimes, for tests only and never installed. See README.md.

find_program(GRED_GPUSIM_CXX NAMES g++ clang++ c++ DOC "C++ compiler for simulated GPU kernels")
find_path(GRED_HIP_INCLUDE_DIR hip/hiprtc.h DOC "Holds the headers of HIP 5")
find_path(GRED_CUDA_INCLUDE_DIR nvrtc.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include
          DOC "Holds cuda.h and nvrtc.h")

find_program(GRED_GPUSIM_PYTHON python3 HINTS /usr/bin DOC "Runs the translator of PTX")

if(NOT GRED_GPUSIM_CXX OR NOT GRED_GPUSIM_PYTHON)
    message(STATUS "GPU simulator: not built, since it needs a C++ compiler and Python")
    return()
endif()
get_filename_component(cxx_dir ${GRED_GPUSIM_CXX} DIRECTORY)

add_library(gpusim_core STATIC
    block.c compile.c control.c device.c fibre.c host_compiler.c launch.c memory.c module.c
    sharing.c stream.c traffic.c vendor_code.c)
target_link_libraries(gpusim_core PUBLIC PkgConfig::XXHASH Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(gpusim_core PRIVATE
    GPUSIM_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
    GPUSIM_CXX="${GRED_GPUSIM_CXX}" GPUSIM_CXX_DIR="${cxx_dir}"
    GPUSIM_PYTHON="${GRED_GPUSIM_PYTHON}")
set_source_files_properties(compile.c PROPERTIES OBJECT_DEPENDS
    "${CMAKE_CURRENT_SOURCE_DIR}/abi.h;${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp")

# A compiler cache does not see what the assembler includes, but it sees a define.
foreach(file abi.h prelude.hpp)
    file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/${file} hash)
    set_property(SOURCE compile.c APPEND PROPERTY COMPILE_DEFINITIONS GPUSIM_INCLUDES_${hash})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
# These run on the fibres' stacks, for every memory access and shuffle of every GPU thread.
set_source_files_properties(block.c fibre.c PROPERTIES COMPILE_OPTIONS
    "-O2;-fno-sanitize=all;-fno-omit-frame-pointer;-fno-lto")

function(gpusim_add_front target vendor folder name version)
    add_library(${target} SHARED ${ARGN})
    target_link_libraries(${target} PRIVATE gpusim_core)
    string(TOUPPER ${vendor} upper)
    target_include_directories(${target} SYSTEM PUBLIC ${GRED_${upper}_INCLUDE_DIR})
    # It stays loaded after dlclose, to report leaks at exit.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/gpusim/${folder})
endfunction()

if(EXISTS ${GRED_HIP_INCLUDE_DIR}/hip/hip_runtime_api.h)
    gpusim_add_front(gpusim_hip hip hip amdhip64 5 hip.c hiprtc.c)
    # From ROCm 7 the compiler is a library of its own.
    gpusim_add_front(gpusim_hip7 hip rocm7 amdhip64 7 hip.c)
    gpusim_add_front(gpusim_hiprtc7 hip rocm7 hiprtc 7 hiprtc.c)
    foreach(target gpusim_hip gpusim_hip7 gpusim_hiprtc7)
        target_compile_definitions(${target} PUBLIC __HIP_PLATFORM_AMD__)
    endforeach()
else()
    message(STATUS "GPU simulator: no HIP front, its headers are missing (GRED_HIP_INCLUDE_DIR)")
endif()

if(EXISTS ${GRED_CUDA_INCLUDE_DIR}/cuda.h AND EXISTS ${GRED_CUDA_INCLUDE_DIR}/nvrtc.h)
    gpusim_add_front(gpusim_cuda cuda cuda cuda 1 cuda.c)
    gpusim_add_front(gpusim_nvrtc cuda cuda nvrtc 13 nvrtc.c)
    # The driver alone, for use with the real NVRTC.
    gpusim_add_front(gpusim_driver cuda driver cuda 1 cuda.c)
    add_executable(run_ptx ptx/run_ptx.c)
    target_link_libraries(run_ptx PRIVATE gpusim_driver)
else()
    message(STATUS "GPU simulator: no CUDA front, its headers are missing (GRED_CUDA_INCLUDE_DIR)")
endif()

# One program for each vendor, run once at each wave width it has.
function(gpusim_add_tests vendor waves)
    add_executable(test_gpusim_${vendor} test/scenario.c test/test_gpusim.c)
    target_link_libraries(test_gpusim_${vendor} PRIVATE ${ARGN} PkgConfig::CMOCKA Threads::Threads)
    target_compile_definitions(test_gpusim_${vendor} PRIVATE
        KERNELS_PATH="${CMAKE_CURRENT_SOURCE_DIR}/test/kernels.hpp")
    foreach(wave ${waves})
        add_test(NAME gpusim_${vendor}_wave${wave} COMMAND test_gpusim_${vendor})
        set_tests_properties(gpusim_${vendor}_wave${wave} PROPERTIES TIMEOUT 120 ENVIRONMENT
            "GPUSIM_WAVE=${wave};LD_LIBRARY_PATH=${CMAKE_BINARY_DIR}/gpusim/${vendor}")
    endforeach()
endfunction()

if(TARGET gpusim_hip)
    gpusim_add_tests(hip "32;64" gpusim_hip)
endif()
if(TARGET gpusim_cuda)
    gpusim_add_tests(cuda 32 gpusim_cuda gpusim_nvrtc)
endif()
