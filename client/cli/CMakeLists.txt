add_executable(gpureduce_cli
    arguments.c compute.c explain.c failure.c help.c inputs.c job_options.c main.c npy.c number_text.c
    output_file.c parse.c print.c private_daemon.c problem.c safetensors.c session.c status.c
    tensor_file.c text.c)
target_link_libraries(gpureduce_cli PRIVATE gpureduce PkgConfig::JANSSON m)
set_target_properties(gpureduce_cli PROPERTIES OUTPUT_NAME gpureduce)
install(TARGETS gpureduce_cli)
