find_program(PROTOC_C protoc-c REQUIRED)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
    OUTPUT ${generated}/gpureduce.pb-c.c ${generated}/gpureduce.pb-c.h
    COMMAND ${PROTOC_C} -I ${CMAKE_CURRENT_SOURCE_DIR} --c_out=${generated} gpureduce.proto
    DEPENDS gpureduce.proto)

add_library(gred_proto STATIC codec.c frame.c ${generated}/gpureduce.pb-c.c)
target_include_directories(gred_proto SYSTEM PUBLIC ${generated})
target_link_libraries(gred_proto PUBLIC gred_core PkgConfig::PROTOBUF_C)
# protoc-c initialises a oneof as {0}.
target_compile_options(gred_proto PUBLIC -Wno-missing-braces)

install(FILES gpureduce.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/gpureduce)
