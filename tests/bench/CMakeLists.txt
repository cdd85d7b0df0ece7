add_executable(bench bench.c gpu_rates.c peer.c sweeps.c
    ../../server/devices/gpu/library.c ../../server/devices/gpu/runtime.c
    ../../server/devices/gpu/vendor.c)
target_link_libraries(bench PRIVATE gred_cli gred_core ${CMAKE_DL_LIBS})
