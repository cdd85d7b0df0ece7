function(gred_add_unit_test name)
    cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
    add_executable(test_${name} test_${name}.c ${arg_SOURCES})
    target_link_libraries(test_${name} PRIVATE ${arg_LIBRARIES} PkgConfig::CMOCKA)
    add_test(NAME unit_${name} COMMAND test_${name})
    set_tests_properties(unit_${name} PROPERTIES TIMEOUT 300)
endfunction()

gred_add_unit_test(cores LIBRARIES gred_engine)
gred_add_unit_test(cpu_bounds SOURCES fenced.c LIBRARIES gred_cpu)
gred_add_unit_test(cpu_order LIBRARIES gred_cpu)
gred_add_unit_test(cpu_rewriting SOURCES fenced.c LIBRARIES gred_cpu)
gred_add_unit_test(cpu_search SOURCES fenced.c LIBRARIES gred_cpu)
gred_add_unit_test(engine LIBRARIES gred_engine)
gred_add_unit_test(frame LIBRARIES gred_proto)
gred_add_unit_test(layout LIBRARIES gred_core)
gred_add_unit_test(overlap LIBRARIES gred_core)
gred_add_unit_test(placement LIBRARIES gred_engine)
gred_add_unit_test(plan LIBRARIES gred_core)
gred_add_unit_test(scan LIBRARIES gred_engine)
gred_add_unit_test(staging LIBRARIES gred_engine)
gred_add_unit_test(strategy LIBRARIES gred_gpu)
gred_add_unit_test(tables LIBRARIES gred_core gred_proto)
gred_add_unit_test(vocabulary LIBRARIES gred_core gred_proto)

# These use only the public header, against a daemon that they start.
foreach(name client_jobs client_memory client_process client_replacing client_restart
        client_sharing client_waiting client_windows)
    gred_add_unit_test(${name} SOURCES session.c LIBRARIES gpureduce m)
    target_compile_definitions(test_${name} PRIVATE DAEMON_PATH="$<TARGET_FILE:gpureduced>")
    add_dependencies(test_${name} gpureduced)
endforeach()

add_test(NAME unit_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-exports
    $<TARGET_FILE:gpureduce> ${PROJECT_SOURCE_DIR}/client/library/include/gpureduce.h
    ${PROJECT_SOURCE_DIR}/lib/include/gpureduce/types.h
    ${PROJECT_SOURCE_DIR}/lib/include/gpureduce/tables.h)
