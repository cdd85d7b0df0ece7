add_executable(gpureduce_cli
    main.c arguments.c help.c failure.c text.c parse.c job_options.c problem.c
    session.c private_daemon.c
    compute.c explain.c status.c inputs.c print.c number_text.c
    tensor_file.c npy.c safetensors.c output_file.c
    replay.c miopen_line.c daemon_line.c measure.c)
target_link_libraries(gpureduce_cli PRIVATE gpureduce PkgConfig::JANSSON m)
set_target_properties(gpureduce_cli PROPERTIES OUTPUT_NAME gpureduce)
install(TARGETS gpureduce_cli)
