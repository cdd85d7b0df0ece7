add_executable(bench bench.c gpu_rates.c peer.c sweeps.c
    ../../server/gpu/library.c ../../server/gpu/runtime.c ../../server/gpu/vendor.c)
target_link_libraries(bench PRIVATE gred_cli gred_core ${CMAKE_DL_LIBS})
