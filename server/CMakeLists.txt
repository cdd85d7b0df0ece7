# What runs jobs. It does not link to protobuf or nanomsg.
add_library(gred_engine STATIC
    jobs/buffer_commands.c jobs/command.c jobs/engine.c jobs/explain.c jobs/job.c jobs/job_memory.c
    jobs/placement.c jobs/prepared.c jobs/session.c jobs/warm.c
    devices/gpu/admission.c devices/gpu/background.c devices/gpu/cache_requests.c
    devices/gpu/compilation.c devices/gpu/compiler.c devices/gpu/compiler_choice.c
    devices/gpu/broadcasts.c devices/gpu/disk_cache.c devices/gpu/failures.c devices/gpu/gpu.c
    devices/gpu/kernel_cache.c devices/gpu/launches.c devices/gpu/shared_reads.c
    devices/gpu/library.c devices/gpu/pinning.c devices/gpu/pool.c devices/gpu/runtime.c
    devices/gpu/search.c devices/gpu/staging.c devices/gpu/stream.c devices/gpu/vendor.c
    devices/cpu/cpu_device.c devices/cpu/cpu_worker.c
    schedule/queue.c schedule/scan.c schedule/turns.c
    memory/account.c memory/buffer.c memory/quotas.c memory/region.c memory/released.c
    base/cgroup.c base/cores.c base/identity.c base/log.c base/reserves.c base/settings.c
    base/settings_file.c base/socket_file.c)
target_link_libraries(gred_engine PUBLIC gred_cpu gred_gpu Threads::Threads ${CMAKE_DL_LIBS}
    PkgConfig::UV PkgConfig::XXHASH PkgConfig::INIH PkgConfig::SYSTEMD)

add_library(gred_server OBJECT
    self_check.c server.c watchdog.c
    transport/arena.c transport/buffer_requests.c transport/connection.c
    transport/job_requests.c transport/listener.c transport/published.c transport/reader.c
    transport/request.c transport/status_requests.c transport/time_slices.c transport/transport.c
    transport/user.c transport/wire.c
    telemetry/events.c telemetry/job_log.c telemetry/statistics.c telemetry/status.c)
target_link_libraries(gred_server PUBLIC gred_engine gred_proto PkgConfig::NANOMSG)

# Otherwise uthash exits when memory runs out. An item that it could not add has no `hh.tbl`.
target_compile_definitions(gred_engine PUBLIC HASH_NONFATAL_OOM=1)

add_executable(gpureduced main.c)
target_link_libraries(gpureduced PRIVATE gred_server)

install(TARGETS gpureduced)
