add_subdirectory(conformance)

if(NOT GRED_KERNELS_ONLY)
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    add_subdirectory(gpusim)
    add_subdirectory(unit)
    add_subdirectory(bench)
    add_subdirectory(compilers)
endif()
