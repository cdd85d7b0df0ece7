# A wheel has no command line, so pip needs none of its libraries.
if(SKBUILD)
    return()
endif()
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
find_library(CSV_LIBRARY csv REQUIRED) # libcsv has no pkg-config file

# All but main(), so that the benchmark can add its peers to the same code.
add_library(gred_cli STATIC
    arguments.c help.c failure.c text.c table.c identity.c parse.c suggest.c job_options.c problem.c
    session.c private_daemon.c
    compute.c stats.c summaries.c explain.c tensors.c inputs.c
    windowed.c streamed.c progress.c region.c names.c tensor_file.c npy.c npz.c safetensors.c shards.c
    array.c folder.c
    sheet.c sheet_layout.c sheet_rows.c sheet_cell.c
    result.c destination.c format.c print.c number_text.c output_file.c
    replay.c cache.c problem_log.c miopen_line.c daemon_line.c measure.c seeded.c
    bench.c bench_table.c bench_rows.c bench_trial.c bench_check.c bench_floor.c
    status.c metrics.c watch.c top.c subscription.c activity.c screen.c
    doctor.c findings.c host.c credentials.c causes.c bit_check.c)
target_link_libraries(gred_cli
    PUBLIC gpureduce PkgConfig::JANSSON m
    PRIVATE gred_proto PkgConfig::NANOMSG PkgConfig::XXHASH PkgConfig::ZIP
            ${CSV_LIBRARY} Threads::Threads)

add_executable(gpureduce_cli main.c)
target_link_libraries(gpureduce_cli PRIVATE gred_cli)
set_target_properties(gpureduce_cli PROPERTIES OUTPUT_NAME gpureduce)
install(TARGETS gpureduce_cli)
