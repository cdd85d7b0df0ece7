foreach(name first zero_copy event_loop workers prefork)
    add_executable(example_${name} ${name}.c)
    target_link_libraries(example_${name} PRIVATE gpureduce)
endforeach()
target_link_libraries(example_workers PRIVATE Threads::Threads)

add_executable(example_nanomsg nanomsg.c)
target_link_libraries(example_nanomsg PRIVATE gred_proto PkgConfig::NANOMSG)
