add_executable(gpureduced
    account.c arena.c buffer.c connection.c cpu_device.c job.c job_decode.c job_log.c listener.c
    log.c main.c queue.c reader.c request.c server.c settings.c status.c task.c
    gpu/admission.c gpu/compilation.c gpu/compiler.c gpu/disk_cache.c gpu/errands.c gpu/gpu.c
    gpu/kernel_cache.c gpu/pool.c gpu/runtime.c gpu/staging.c gpu/stream.c gpu/vendor.c)
target_link_libraries(gpureduced PRIVATE
    gred_cpu gred_gpu gred_proto PkgConfig::UV PkgConfig::XXHASH PkgConfig::INIH ${CMAKE_DL_LIBS})

install(TARGETS gpureduced)
