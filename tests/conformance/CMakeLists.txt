add_executable(conformance
    backend_direct.c coverage.c generate_data.c generate_job.c generate_layout.c main.c order.c
    reference.c suite.c tensor.c trial.c types.c verify.c
    group_accuracy.c group_examples.c group_huge.c group_invariance.c group_numeric.c group_order.c
    group_random.c group_states.c group_strategies.c group_widths.c)
target_link_libraries(conformance PRIVATE gred_cpu m)

if(GRED_KERNELS_ONLY)
    target_compile_definitions(conformance PRIVATE GRED_KERNELS_ONLY)
    return()
endif()

target_sources(conformance PRIVATE backend_daemon.c)
target_link_libraries(conformance PRIVATE gpureduce)
