install(FILES gpureduce.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/gpureduce)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME gpureduce.conf)

foreach(program gpureduce gpureduced)
    install(FILES completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
endforeach()

# The units name files by their whole paths, and `cmake --install --prefix` may yet change those.
install(CODE "
    set(bin_directory [[${CMAKE_INSTALL_BINDIR}]])
    set(etc_directory [[${CMAKE_INSTALL_SYSCONFDIR}]])")
install(SCRIPT install-units.cmake)

find_program(SCDOC scdoc)
if(NOT SCDOC)
    message(STATUS "No scdoc, so no man pages")
    return()
endif()

set(pages gpureduce.1 gpureduced.8 gpureduce.conf.5)
foreach(page ${pages})
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/man/${page}.scd)
    add_custom_command(OUTPUT ${page} COMMAND ${SCDOC} < ${source} > ${page} DEPENDS ${source})
    string(REGEX MATCH ".$" section ${page})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
add_custom_target(man_pages ALL DEPENDS ${pages})
