set(GRED_CLIENT_SOURCES
    buffers.c calls.c connect.c copies.c explain.c jobs.c message.c mirror.c published.c status.c
    repeats.c staging.c stream.c tiling.c waiting.c windows.c)
add_library(gpureduce SHARED ${GRED_CLIENT_SOURCES})
target_include_directories(gpureduce PUBLIC include)
target_link_libraries(gpureduce PRIVATE gred_core gred_proto)
target_link_options(gpureduce PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libgpureduce.map)
set_target_properties(gpureduce PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION 0 C_VISIBILITY_PRESET default
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libgpureduce.map PUBLIC_HEADER include/gpureduce.h)
install(TARGETS gpureduce EXPORT gpureduce)
include(package.cmake)

add_subdirectory(cli)
add_subdirectory(examples)
