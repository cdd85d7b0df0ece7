add_executable(bench bench.c rates.c rows.c ../../server/gpu/runtime.c ../../server/gpu/vendor.c)
target_link_libraries(bench PRIVATE gpureduce gred_core Threads::Threads m ${CMAKE_DL_LIBS})
