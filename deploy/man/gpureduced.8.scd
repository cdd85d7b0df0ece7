gpureduced(8) "gpureduce"

# NAME

gpureduced - run tensor reductions and softmax for other processes

# SYNOPSIS

*gpureduced* [_OPTION_]...

# DESCRIPTION

*gpureduced* owns a GPU, its streams and its compiled kernels, and runs the jobs
that any number of processes send to its Unix socket. It loads HIP or CUDA if
either is there. Without a GPU the same jobs run on the CPU, and give the same
bits.

It stays in the foreground and logs to standard error. The permissions of the
socket decide who may connect; quotas go by a client's user id. Root and the
daemon's own user see all clients and the event stream.

It can listen on a further socket for each _tenant_, such as a container. Whoever
connects through that is the tenant, whatever their user id, and sees no others.

# OPTIONS

Options override the configuration file. *gpureduce.conf*(5) describes each
setting and its default.

*--config* _FILE_
	Read settings from _FILE_, now and at each SIGHUP. Without this option no
	file is read.

*--check-config*
	Check the file and the options, and exit.

*--set* _NAME_=_VALUE_
	Give any setting.

*--socket* _PATH_
	Listen at _PATH_.

*--device* *auto*|*cpu*|*gpu*
	With *cpu*, load no GPU runtime. With *gpu*, fail without a GPU, and run
	jobs there unless they ask for the CPU.

*--gpu-device* _N_
	Take the GPU of this number, counted from 0.

*--threads* _N_
	Start _N_ CPU workers.

*--cache-dir* _DIR_
	Keep compiled GPU kernels in _DIR_.

*-h*, *--help*
	List the options and the settings.

*--version*
	Print the version.

# SYSTEMD

*gpureduce.socket*, *gpureduce.service*
	The system's daemon, for members of the group *gpureduce*. The first
	connection starts it. The socket stays open while it restarts.

*gpureduce@*_N_*.socket*, *gpureduce@*_N_*.service*
	The same for GPU number _N_.

*gpureduce-tenant@*_NAME_*.socket*
	A socket of the system's daemon for the tenant _NAME_. It can be started only
	while *gpureduce.service* is stopped. A socket unit of your own makes a tenant
	with *FileDescriptorName=tenant=*_NAME_.

*gpureduce-nvidia.service*
	Makes NVIDIA's device nodes, which a daemon in its sandbox cannot.

*gpureduce.socket*, *gpureduce.service* under *systemctl --user*
	A daemon for one user, whose clients prefer it to the system's.

The daemon reports readiness, and feeds the watchdog as long as no device is
stuck. Its lines in the journal have priorities.

# SIGNALS

*SIGHUP*
	Read the configuration file again. A file with a mistake changes nothing.

*SIGTERM*, *SIGINT*
	Read no more requests, answer those already taken within *drain-seconds*,
	and exit. A second signal ends the wait.

# EXIT STATUS

*0*
	Stopped by a signal.

*64*
	A bad option.

*69*
	The device or CPU variant that was asked for is not there.

*70*
	The GPU failed or hung.

*71*
	There are too few threads or descriptors to start with.

*73*
	A socket cannot be made.

*78*
	A bad configuration file.

# ENVIRONMENT

*GPUREDUCE_SOCKET*, *XDG_RUNTIME_DIR*
	Give the default of *socket*.

*CACHE_DIRECTORY*, *XDG_CACHE_HOME*, *HOME*
	Give the default of *cache-dir*.

*RUNTIME_DIRECTORY*
	Gives the default of *events-dir*.

*LD_LIBRARY_PATH*
	Finds a GPU runtime or compiler that lies in an unusual place.

# FILES

_/etc/gpureduce/gpureduce.conf_
	The settings of the system's daemons.

_/run/gpureduce/socket_, _/run/gpureduce/gpuN_
	Their sockets.

_/run/gpureduce-tenants/NAME/mount/_
	Holds a tenant's socket. Mount it at _/run/gpureduce_ in a container.

_/run/gpureduce-events/_, _/run/gpureduce-events-N/_
	Their event streams.

_/var/cache/gpureduce/_
	Their compiled kernels. It is safe to delete them.

# EXAMPLES

Let a user send jobs to the system's daemon, from their next login:

```
sudo adduser "$USER" gpureduce
```

Serve from each of two GPUs:

```
sudo systemctl enable --now gpureduce@0.socket gpureduce@1.socket
```

# SEE ALSO

*gpureduce*(1), *gpureduce.conf*(5), *systemd.socket*(5)
