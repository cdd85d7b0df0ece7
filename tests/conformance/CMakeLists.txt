add_executable(conformance
    backend_direct.c backend_local.c ${PROJECT_SOURCE_DIR}/client/python/native/crew.c
    ${PROJECT_SOURCE_DIR}/client/python/native/helpers.c
    coverage.c generate_choice.c generate_data.c generate_job.c generate_layout.c
    generate_lists.c generate_pairs.c generate_trial.c grouping.c main.c order.c reference.c
    reference_chosen.c reference_contrasts.c reference_pairs.c reference_sorted.c
    suite.c tensor.c trial.c types.c verify.c
    group_accuracy.c group_agreement.c group_alone.c group_answer_numeric.c group_bad_lists.c
    group_chosen.c group_conversions.c group_examples.c group_huge.c group_invariance.c
    group_numeric.c group_order.c group_random.c group_states.c group_strategies.c group_tilings.c
    group_grouped_tour.c group_tour.c group_weighted_accuracy.c group_widths.c
    group_pair_accuracy.c group_pair_examples.c group_pairs.c group_search.c
    group_search_alone.c group_search_tables.c group_contrasts.c)
target_link_libraries(conformance PRIVATE gred_cpu gred_gpu m)

if(GRED_KERNELS_ONLY)
    target_compile_definitions(conformance PRIVATE GRED_KERNELS_ONLY)
    return()
endif()

target_sources(conformance PRIVATE backend_daemon.c)
target_link_libraries(conformance PRIVATE gpureduce)

# Not find_package(dnnl): Debian's package file also demands OpenCL's development files.
find_path(GRED_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h)
find_library(GRED_DNNL_LIBRARY NAMES libdnnl.so.2)
if(GRED_DNNL_INCLUDE_DIR AND GRED_DNNL_LIBRARY)
    add_executable(against-onednn onednn.c)
    target_include_directories(against-onednn SYSTEM PRIVATE ${GRED_DNNL_INCLUDE_DIR})
    target_link_libraries(against-onednn PRIVATE gpureduce ${GRED_DNNL_LIBRARY} m)
endif()
