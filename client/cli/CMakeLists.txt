# All but main(), so that the benchmark can add its peers to the same code.
add_library(gred_cli STATIC
    arguments.c help.c failure.c text.c table.c parse.c job_options.c problem.c
    session.c private_daemon.c
    compute.c explain.c status.c inputs.c print.c number_text.c
    tensor_file.c npy.c safetensors.c output_file.c
    replay.c problem_log.c miopen_line.c daemon_line.c measure.c seeded.c)
target_link_libraries(gred_cli
    PUBLIC gpureduce PkgConfig::JANSSON m
    PRIVATE gred_proto PkgConfig::NANOMSG Threads::Threads)

add_executable(gpureduce_cli main.c)
target_link_libraries(gpureduce_cli PRIVATE gred_cli)
set_target_properties(gpureduce_cli PROPERTIES OUTPUT_NAME gpureduce)
install(TARGETS gpureduce_cli)
