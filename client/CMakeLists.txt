add_subdirectory(library)
add_subdirectory(python)
add_subdirectory(cli)
add_subdirectory(examples)
