add_library(load_support STATIC support.c)
target_include_directories(load_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(load_support PUBLIC gpureduce)

add_executable(latency latency.c latency_daemon.c latency_rows.c latency_slowest.c
    latency_stream.c)
target_link_libraries(latency PRIVATE load_support Threads::Threads)
target_compile_definitions(latency PRIVATE DAEMON_PATH="$<TARGET_FILE:gpureduced>")
add_dependencies(latency gpureduced)

set(generator coverage.c generate_choice.c generate_data.c generate_job.c generate_layout.c
    generate_lists.c generate_pairs.c generate_trial.c group_chosen.c group_pairs.c group_random.c
    group_search.c grouping.c tensor.c trial.c types.c)
list(TRANSFORM generator PREPEND ../conformance/)
add_executable(soak soak.c soak_catalogue.c soak_client.c soak_search.c ${generator})
target_link_libraries(soak PRIVATE load_support m)

add_library(heap_probe MODULE heap_probe.c)

add_library(tsan_openat OBJECT tsan_openat.c)
if(GRED_SANITIZE STREQUAL thread)
    target_sources(gpureduced PRIVATE $<TARGET_OBJECTS:tsan_openat>)
    target_link_options(gpureduced PRIVATE -Wl,--wrap=openat)
endif()
