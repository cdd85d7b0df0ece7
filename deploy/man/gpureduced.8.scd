gpureduced(8) "gpureduce"

# NAME

gpureduced - run tensor reductions, softmax and search for other processes

# SYNOPSIS

*gpureduced* [_OPTION_]...

# DESCRIPTION

*gpureduced* runs the jobs that any number of processes send to its Unix socket.
It loads HIP or CUDA if either is installed, and then manages the GPU, its streams
and its compiled kernels for all of them. Without a GPU, it runs the same jobs on
the CPU, and the results have the same bits.

It stays in the foreground, and logs to standard error. The socket's permissions
decide who may connect, and each user id has its own quotas. Root and the daemon's
own user are administrators, who can see all clients and events.

The daemon can also listen on a further socket for each _tenant_, such as a
container. Everyone who connects through that socket counts as one user, whatever
their user id, and cannot see other users.

# OPTIONS

Options override the configuration file. *gpureduce.conf*(5) describes each
setting and its default.

*--config* _FILE_
	Read settings from _FILE_, at start-up and at each SIGHUP. Without this
	option, the daemon reads no file.

*--check-config*
	Check the file and the options, and then exit.

*--set* _NAME_=_VALUE_
	Set any of the settings in *gpureduce.conf*(5).

*--socket* _PATH_
	Listen at _PATH_.

*--device* *auto*|*cpu*|*gpu*
	With *cpu*, load no GPU runtime. With *gpu*, refuse to start without a GPU,
	and run every job there unless it asks for the CPU.

*--gpu-device* _N_
	Use the GPU with this number, counted from 0.

*--threads* _N_
	Start _N_ CPU worker threads.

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
	A daemon of the same kind for GPU number _N_.

*gpureduce-tenant@*_NAME_*.socket*
	A further socket of the system's daemon, for the tenant _NAME_. It can be
	started only while *gpureduce.service* is stopped. A socket unit of your own
	also defines a tenant if it has *FileDescriptorName=tenant=*_NAME_.

*gpureduce-publish@*_NAME_*.service*
	Publishes a file as _NAME_ whenever *gpureduce.service* starts, and replaces
	it on a reload. The file publish/_NAME_.conf, in the folder of the
	configuration file, sets *FILE* and *OPTIONS* for *gpureduce tensors put*.

*gpureduce-nvidia.service*
	Creates NVIDIA's device nodes, because the daemon cannot do that in its
	sandbox.

*gpureduce.socket*, *gpureduce.service* under *systemctl --user*
	A daemon for one user. That user's clients prefer it to the system's daemon.

The daemon tells systemd when it is ready, and notifies the watchdog for as long
as no device is stuck. Its lines in the journal have priorities, so you can filter
them with *journalctl -p*.

# SIGNALS

*SIGHUP*
	Read the configuration file again. If the file has a mistake, nothing changes.

*SIGTERM*, *SIGINT*
	Stop reading requests, spend up to *drain-seconds* on finishing those already
	accepted, and exit. A second signal ends the wait.

# EXIT STATUS

*0*
	The daemon was stopped by a signal.

*64*
	An option is wrong.

*69*
	The requested device or CPU variant is not available.

*70*
	The GPU failed or hung.

*71*
	The daemon could not get enough threads or file descriptors to start.

*73*
	A socket could not be created.

*78*
	The configuration file has a mistake.

# ENVIRONMENT

*GPUREDUCE_SOCKET*, *XDG_RUNTIME_DIR*
	These determine the default of *socket*.

*CACHE_DIRECTORY*, *XDG_CACHE_HOME*, *HOME*
	These determine the default of *cache-dir*.

*RUNTIME_DIRECTORY*
	This determines the default of *events-dir*.

*LD_LIBRARY_PATH*
	The daemon looks in these folders for a GPU runtime and compiler before it
	looks in the usual places.

# FILES

_/etc/gpureduce/gpureduce.conf_
	The settings of the system's daemons.

_/run/gpureduce/socket_, _/run/gpureduce/gpuN_
	The sockets of the system's daemons.

_/run/gpureduce-tenants/NAME/mount/_
	The folder that holds a tenant's socket. Mount it at _/run/gpureduce_ in a
	container.

_/run/gpureduce-events/_, _/run/gpureduce-events-N/_
	The event streams of the system's daemons.

_/var/cache/gpureduce/_
	Compiled GPU kernels. It is safe to delete them.

# EXAMPLES

Let a user send jobs to the system's daemon, from their next login on:

```
sudo adduser "$USER" gpureduce
```

Run a daemon on each of two GPUs:

```
sudo systemctl enable --now gpureduce@0.socket gpureduce@1.socket
```

# SEE ALSO

*gpureduce*(1), *gpureduce.conf*(5), *systemd.socket*(5)
