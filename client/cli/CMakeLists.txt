# A wheel has no command line, so pip needs none of its libraries.
if(SKBUILD)
    return()
endif()
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
find_library(CSV_LIBRARY csv REQUIRED) # libcsv has no pkg-config file

# All but main(), so that the benchmark can add its peers to the same code.
add_library(gred_cli STATIC
    help.c
    commands/activity.c commands/bench.c commands/cache.c commands/compute.c commands/diff.c
    commands/doctor.c commands/explain.c commands/metrics.c commands/replay.c commands/stats.c
    commands/status.c commands/tensors.c commands/top.c commands/watch.c
    bench/check.c bench/floor.c bench/operands.c bench/pairs.c bench/rows.c bench/table.c
    bench/trial.c
    doctor/bit_check.c doctor/causes.c doctor/credentials.c doctor/findings.c doctor/host.c
    output/bins.c output/destination.c output/differences.c output/fields.c output/format.c
    output/grid.c output/levels.c output/print.c output/report.c output/result.c output/screen.c
    output/summaries.c output/walk.c
    logs/daemon_line.c logs/miopen_line.c logs/problem_log.c
    jobs/catalogue.c jobs/closer_look.c jobs/defaults.c jobs/fitting.c jobs/inputs.c jobs/measure.c
    jobs/operands.c jobs/pairing.c jobs/pairs.c jobs/problem.c jobs/seeded.c jobs/seeded_lists.c
    jobs/streamed.c jobs/survey.c jobs/tiles.c jobs/windowed.c
    session/private_daemon.c session/session.c session/subscription.c
    arguments/arguments.c arguments/job_options.c arguments/operand_flags.c
    formats/csv.c formats/csv_cell.c formats/csv_columns.c formats/csv_layout.c
    formats/csv_operand.c formats/csv_rows.c formats/csv_values.c formats/folder.c
    formats/group_names.c formats/names.c formats/npy.c formats/npz.c formats/safetensors.c
    formats/shards.c formats/tensor_file.c
    formats/archive.c formats/pickle.c formats/pytorch.c formats/pytorch_tensor.c
    util/array.c util/failure.c util/identity.c util/number_text.c util/output_file.c util/parse.c
    util/progress.c util/region.c util/suggest.c util/table.c util/text.c)
target_include_directories(gred_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(gred_cli
    PUBLIC gpureduce PkgConfig::JANSSON m
    PRIVATE gred_proto PkgConfig::NANOMSG PkgConfig::XXHASH PkgConfig::ZIP
            ${CSV_LIBRARY} Threads::Threads)

add_executable(gpureduce_cli main.c)
target_link_libraries(gpureduce_cli PRIVATE gred_cli)
set_target_properties(gpureduce_cli PROPERTIES OUTPUT_NAME gpureduce)
install(TARGETS gpureduce_cli)
