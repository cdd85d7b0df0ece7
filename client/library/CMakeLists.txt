set(public_headers ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib/include)

add_library(gpureduce SHARED
    buffers.c calls.c connect.c copies.c explain.c flights.c jobs.c message.c mirror.c parts.c
    published.c repeats.c search_windows.c staging.c status.c stream.c tiling.c versions.c waiting.c
    windows.c)
target_include_directories(gpureduce PUBLIC ${public_headers})
target_link_libraries(gpureduce PRIVATE gred_core gred_proto)
target_link_options(gpureduce PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libgpureduce.map)
set_target_properties(gpureduce PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION 0 C_VISIBILITY_PRESET default
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libgpureduce.map)
install(TARGETS gpureduce EXPORT gpureduce)
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/lib/include/ TYPE INCLUDE)
include(package.cmake)
