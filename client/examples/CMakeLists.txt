add_executable(example_first first.c)
target_link_libraries(example_first PRIVATE gpureduce)

pkg_check_modules(NANOMSG IMPORTED_TARGET nanomsg)
if(NANOMSG_FOUND)
    add_executable(example_nanomsg nanomsg.c)
    target_link_libraries(example_nanomsg PRIVATE gred_proto PkgConfig::NANOMSG)
endif()
