add_library(gred_server OBJECT
    account.c arena.c buffer.c cgroup.c connection.c cores.c cpu_device.c cpu_worker.c events.c
    identity.c job.c job_decode.c job_log.c job_memory.c listener.c log.c placement.c precedent.c
    published.c queue.c quotas.c reader.c released.c request.c reserves.c self_check.c server.c
    settings.c settings_file.c socket_file.c statistics.c status.c task.c turns.c watchdog.c wire.c
    gpu/admission.c gpu/cache_requests.c gpu/compilation.c gpu/compiler.c gpu/compiler_choice.c
    gpu/disk_cache.c gpu/errands.c gpu/gpu.c gpu/kernel_cache.c gpu/launches.c gpu/library.c gpu/pinning.c
    gpu/pool.c gpu/runtime.c gpu/search.c gpu/staging.c gpu/stream.c gpu/vendor.c)
target_link_libraries(gred_server PUBLIC gred_cpu gred_gpu gred_proto
    PkgConfig::UV PkgConfig::XXHASH PkgConfig::INIH PkgConfig::NANOMSG PkgConfig::SYSTEMD
    Threads::Threads ${CMAKE_DL_LIBS})

# Otherwise uthash exits when memory runs out. An item that it could not add has no `hh.tbl`.
target_compile_definitions(gred_server PUBLIC HASH_NONFATAL_OOM=1)

add_executable(gpureduced main.c)
target_link_libraries(gpureduced PRIVATE gred_server)

install(TARGETS gpureduced)
