# test_c_library.py compiles the program against each version. This target is for clang-tidy.
add_library(release_run_jobs OBJECT EXCLUDE_FROM_ALL run_jobs.c)
target_link_libraries(release_run_jobs PRIVATE gpureduce)
