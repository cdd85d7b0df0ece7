if(TARGET gpusim_hip)
    add_executable(gpu_plans plans.c sample.c side_rows.c ../../client/cli/bench/rows.c
        ../../server/devices/gpu/vendor.c)
    target_include_directories(gpu_plans PRIVATE ../../client/library/include)
    target_link_libraries(gpu_plans PRIVATE gred_gpu gpusim_hip ${CMAKE_DL_LIBS})
endif()

add_executable(gpu_probe probe.c probe_export.c probe_jobs.c probe_sides.c probe_transfer.c
    probe_groups.c side_rows.c
    ../../server/devices/gpu/library.c ../../server/devices/gpu/runtime.c
    ../../server/devices/gpu/vendor.c)
target_link_libraries(gpu_probe PRIVATE gred_cli gred_core ${CMAKE_DL_LIBS})
