add_library(gred_server OBJECT
    account.c arena.c buffer.c connection.c cores.c cpu_device.c events.c job.c job_decode.c
    job_log.c job_memory.c listener.c log.c placement.c precedent.c published.c queue.c reader.c
    request.c self_check.c server.c settings.c statistics.c status.c task.c turns.c watchdog.c
    cpu_worker.c
    gpu/admission.c gpu/cache_requests.c gpu/compilation.c gpu/compiler.c gpu/compiler_choice.c
    gpu/disk_cache.c gpu/errands.c gpu/gpu.c gpu/kernel_cache.c gpu/launches.c gpu/library.c gpu/pinning.c
    gpu/pool.c gpu/runtime.c gpu/search.c gpu/staging.c gpu/stream.c gpu/vendor.c)
target_link_libraries(gred_server PUBLIC gred_cpu gred_gpu gred_proto
    PkgConfig::UV PkgConfig::XXHASH PkgConfig::INIH PkgConfig::NANOMSG PkgConfig::SYSTEMD
    Threads::Threads ${CMAKE_DL_LIBS})

add_executable(gpureduced main.c)
target_link_libraries(gpureduced PRIVATE gred_server)

install(TARGETS gpureduced)
