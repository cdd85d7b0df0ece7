cmake_minimum_required(VERSION 3.22)
project(gpureduce VERSION 0.1.0 LANGUAGES C)

option(GRED_TESTS "Build the tests, the GPU simulator and the benchmark" OFF)
option(GRED_KERNELS_ONLY "Build only what needs nothing but libc, for testing other processors" OFF)
set(GRED_SANITIZE "$ENV{GRED_SANITIZE}" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the installed layout, and programs find the library from either.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

add_compile_definitions(_GNU_SOURCE GRED_VERSION="${PROJECT_VERSION}")
# A contracted a * b + c rounds differently, and the same bits everywhere is the product.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes)
if(GRED_SANITIZE)
    add_compile_options(-fsanitize=${GRED_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${GRED_SANITIZE})
endif()

add_subdirectory(lib)
add_subdirectory(kernels)

if(NOT GRED_KERNELS_ONLY)
    find_package(Threads REQUIRED)
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
    pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv>=1.44)
    pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
    pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
    pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
    pkg_check_modules(NANOMSG REQUIRED IMPORTED_TARGET nanomsg)
    pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
    add_subdirectory(proto)
    add_subdirectory(server)
    add_subdirectory(client)
    # The Python package's source archive has no deploy/.
    if(EXISTS ${PROJECT_SOURCE_DIR}/deploy/CMakeLists.txt)
        add_subdirectory(deploy)
    endif()
endif()

if(GRED_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
