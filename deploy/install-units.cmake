# Run by `cmake --install`: writes the systemd units for the prefix, and the file that they read.

cmake_policy(VERSION 3.22)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
string(REGEX REPLACE "/$" "" prefix "${prefix}")
cmake_path(ABSOLUTE_PATH bin_directory BASE_DIRECTORY "${prefix}/")
cmake_path(ABSOLUTE_PATH etc_directory BASE_DIRECTORY "${prefix}/")
if(etc_directory STREQUAL "/usr/etc")
    set(etc_directory /etc)
endif()

# An operator's settings outlive an upgrade.
if(NOT EXISTS "$ENV{DESTDIR}${etc_directory}/gpureduce/gpureduce.conf")
    file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/gpureduce.conf" DESTINATION "${etc_directory}/gpureduce")
endif()

string(REPLACE "%" "%%" daemon "${bin_directory}/gpureduced")
string(REPLACE "%" "%%" command "${bin_directory}/gpureduce")
string(REPLACE "%" "%%" configuration "${etc_directory}/gpureduce/gpureduce.conf")

macro(install_unit source target)
    message(STATUS "Installing: $ENV{DESTDIR}${target}")
    configure_file("${CMAKE_CURRENT_LIST_DIR}/systemd/${source}" "$ENV{DESTDIR}${target}"
        @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${target}")
endmacro()

# systemd looks for a user's units under share/ in /usr, /usr/local and ~/.local alike.
install_unit(user/gpureduce.service.in "${prefix}/share/systemd/user/gpureduce.service")
install_unit(user/gpureduce.socket "${prefix}/share/systemd/user/gpureduce.socket")
set(publications "%E/gpureduce/publish")
install_unit(gpureduce-publish@.service.in "${prefix}/share/systemd/user/gpureduce-publish@.service")

set(units "${prefix}/lib/systemd/system")
install_unit(gpureduce-nvidia.service "${units}/gpureduce-nvidia.service")
install_unit(gpureduce-tenant@.socket "${units}/gpureduce-tenant@.socket")
string(REPLACE "%" "%%" publications "${etc_directory}/gpureduce/publish")
set(publisher [[

# The tensor belongs to this user, who must be able to read the file. A drop-in can name another.
User=gpureduce
SupplementaryGroups=gpureduce
NoNewPrivileges=yes
ProtectSystem=strict
PrivateTmp=yes
PrivateDevices=yes
RestrictAddressFamilies=AF_UNIX
]])
install_unit(gpureduce-publish@.service.in "${units}/gpureduce-publish@.service")

set(socket_name socket)
install_unit(gpureduce.service.in "${units}/gpureduce.service")
install_unit(gpureduce.socket.in "${units}/gpureduce.socket")

# The templates for one daemon per GPU come from the same text, so that there is one sandbox.
set(instance "@%i")
set(for_gpu " for GPU %i")
set(gpu_flag " --gpu-device %i")
set(socket_name "gpu%i")
set(directory_suffix "-%i")
install_unit(gpureduce.service.in "${units}/gpureduce@.service")
install_unit(gpureduce.socket.in "${units}/gpureduce@.socket")
