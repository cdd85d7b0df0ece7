# Assembles the package in python/gpureduce of the build tree, where the tests import it. pip drives
# this same build through pyproject.toml, and takes the component "python".
if(SKBUILD)
    set(needed REQUIRED)
elseif(NOT DEFINED Python_EXECUTABLE AND EXISTS /usr/bin/python3)
    set(Python_EXECUTABLE /usr/bin/python3) # the one that runs the tests
endif()
find_package(Python 3.11 ${needed} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
    return()
endif()

set(package ${CMAKE_BINARY_DIR}/python/gpureduce)
# Unlike the installed archive, this one keeps the functions of hosted.h.
add_library(gred_hosted STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gpureduce>)
target_link_libraries(gred_hosted PUBLIC gred_core gred_proto)
target_include_directories(gred_hosted PUBLIC ../library/include)
set_target_properties(gred_hosted PROPERTIES LINKER_LANGUAGE C)

add_library(gred_python MODULE
    native/connection.c native/crew.c native/dlpack.c native/helpers.c native/job.c native/local.c
    native/memory.c native/module.c native/queries.c native/shortcut.c native/visit.c)
target_compile_definitions(gred_python PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(gred_python PRIVATE gred_hosted gred_cpu Python::Module Threads::Threads)
target_link_options(gred_python PRIVATE LINKER:--exclude-libs=ALL)
set_target_properties(gred_python PROPERTIES
    PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(gred_python gpureduced)

set(source ${CMAKE_CURRENT_SOURCE_DIR}/gpureduce)
file(GLOB_RECURSE names RELATIVE ${source} CONFIGURE_DEPENDS
    ${source}/*.py ${source}/*.pyi ${source}/py.typed)
foreach(name ${names})
    cmake_path(GET name PARENT_PATH folder)
    file(MAKE_DIRECTORY ${package}/${folder})
    file(CREATE_LINK ${source}/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/gpureduced ${package}/gpureduced SYMBOLIC)

if(SKBUILD)
    set_target_properties(gred_python gpureduced PROPERTIES INSTALL_RPATH "")
    install(TARGETS gred_python gpureduced DESTINATION gpureduce COMPONENT python)
endif()
if(GRED_TESTS)
    add_subdirectory(${PROJECT_SOURCE_DIR}/tests/python tests)
endif()
