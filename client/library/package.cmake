# What other builds use to find libgpureduce: the static library, and the pkg-config and CMake
# package files. Nothing that is installed names its prefix, so the tree can move.
include(CMakePackageConfigHelpers)

# The archive is one object, in which all but the shared library's exports are made local. So our
# internals and generated messages cannot clash with a program's own.
file(READ libgpureduce.map exports)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS libgpureduce.map)
string(REGEX MATCHALL "gred_[a-z0-9_]+" exports "${exports}")
list(TRANSFORM exports PREPEND --keep-global-symbol=)
add_custom_command(
    OUTPUT gpureduce.o
    COMMAND ${CMAKE_LINKER} -r -o gpureduce.o $<TARGET_OBJECTS:gpureduce>
            $<TARGET_OBJECTS:gred_core> $<TARGET_OBJECTS:gred_proto>
    COMMAND ${CMAKE_OBJCOPY} ${exports} gpureduce.o
    DEPENDS gpureduce gred_core gred_proto
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(gpureduce_static STATIC gpureduce.o)
target_link_libraries(gpureduce_static INTERFACE PkgConfig::PROTOBUF_C)
target_include_directories(gpureduce_static INTERFACE ${public_headers})
set_target_properties(gpureduce_static PROPERTIES
    OUTPUT_NAME gpureduce LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(TARGETS gpureduce_static)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/gpureduce)
configure_package_config_file(gpureduce-config.cmake.in gpureduce-config.cmake
    INSTALL_DESTINATION ${package_directory}
    PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(gpureduce-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpureduce-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/gpureduce-config-version.cmake
        DESTINATION ${package_directory})

foreach(part INCLUDEDIR DATADIR)
    file(RELATIVE_PATH libdir_to_${part} ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_${part}})
endforeach()
configure_file(gpureduce.pc.in gpureduce.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpureduce.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
