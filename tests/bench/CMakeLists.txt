set(from_cli bench_table.c bench_rows.c bench_trial.c bench_check.c bench_floor.c failure.c text.c problem.c)
list(TRANSFORM from_cli PREPEND ${PROJECT_SOURCE_DIR}/client/cli/)
add_executable(bench bench.c gpu_rates.c peer.c sweeps.c ${from_cli}
    ../../server/gpu/runtime.c ../../server/gpu/vendor.c)
target_link_libraries(bench PRIVATE
    gpureduce gred_core PkgConfig::JANSSON Threads::Threads m ${CMAKE_DL_LIBS})
