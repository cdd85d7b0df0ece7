gpureduce.conf(5) "gpureduce"

# NAME

gpureduce.conf - settings of the gpureduce daemon

# SYNOPSIS

_/etc/gpureduce/gpureduce.conf_++
_~/.config/gpureduce/gpureduce.conf_

# DESCRIPTION

The system's units pass the first file to *gpureduced*(8), and a user's unit
passes the second. If the installation prefix is not _/usr_, the first file is
under that prefix. There is a commented sample at _share/gpureduce/gpureduce.conf_
under the prefix.

Each line has the form _name_ = _value_, is empty, or is a comment that begins
with *#*. Values are not quoted. Numbers may end in *K*, *M*, *G* or *T*, which
are powers of 1024. Options on the daemon's command line override the file.

The daemon reports a mistake with its line number. It does not start with such a
file, and a reload of one changes nothing.

A reload changes the limits and *gpu-pinned-bytes*, *gpu-slice-elements*, *gpu-hang-seconds*,
*cache-kernels*, *compilers*, *compile-seconds*, *drain-seconds* and *log-jobs*. Any
other change needs a restart, and the log says so.

Below, a setting's default is in parentheses after its name.

# PATHS

*socket*
	Where to listen, unless systemd passes a socket. The default is
	$GPUREDUCE_SOCKET, else $XDG_RUNTIME_DIR/gpureduce/socket, else
	_/run/gpureduce/socket_.

*tenant*
	Adds a socket for a tenant, such as a container, as _NAME_:_PATH_ or
	_NAME_:_PATH_:_MODE_. Everyone who connects through it counts as one user, who
	is never an administrator. _PATH_ must be absolute. _MODE_ is octal, and
	without it the socket's mode follows the umask. You can repeat the setting up
	to 256 times. The system's daemon is not allowed to create such files, so
	enable *gpureduce-tenant@*_NAME_*.socket* for it instead.

*events-dir*
	The directory for the event stream, which *gpureduce top* and *gpureduce
	watch* read. It must be an absolute path, and closed to other users. The
	default is $RUNTIME_DIRECTORY, else the socket's path followed by _.events_.

*cache-dir*
	Where compiled GPU kernels are stored. The directory is not used if another
	user can write to it. The default is $CACHE_DIRECTORY, else
	$XDG_CACHE_HOME/gpureduce, else _~/.cache/gpureduce_, else
	_/var/cache/gpureduce_.

# DEVICES

*device* (auto)
	With *auto*, the daemon chooses a device for each job. With *cpu*, it loads no
	GPU runtime. With *gpu*, it refuses to start without a GPU, and runs every job
	there unless the job asks for the CPU.

*threads*
	The number of CPU worker threads. The default is one for each core, within the
	cgroup's CPU limit.

*cpu-variant*
	The instruction set of the CPU kernels: *avx512*, *avx2*, *neon* or
	*baseline*. The default is the best that the processor has.

*cpu-slice-elements* (1M)
	Roughly the most elements that a CPU worker processes before it looks for
	other jobs.

*gpu-runtime* (auto)
	The GPU runtime: *hip*, *cuda* or *auto*. With *auto*, the daemon tries HIP's
	first card, then CUDA's, and only then an integrated GPU.

*gpu-device*
	Which of the runtime's GPUs to use, counted from 0. The default is the first
	card.

*gpu-library-path*
	Folders in which to look for HIP and NVRTC before the usual places, separated
	by colons. You can name a folder into which pip has installed NVRTC.

*gpu-wait* (sleep)
	How a thread waits for the GPU. With *spin*, it keeps a core busy, but answers
	a little sooner.

*gpu-memory-bytes*
	The most GPU memory that the daemon allocates. By default there is no limit.

*gpu-self-check* (yes)
	Whether to compare some of the GPU's results with the CPU's at start-up,
	before using the GPU.

*gpu-streams* (4)
	The number of GPU streams. More streams overlap more jobs, but can keep an
	idle RDNA3 card at full load.

*gpu-piece-bytes* (16M)
	The size of each stream's staging area for data from the host. A stream holds
	this much pinned host memory, and as much GPU memory.

*gpu-pinned-bytes*
	How much of the memory that clients share may be pinned, so that the GPU can
	transfer it without a copy. The default is 4G with CUDA, and 0 with HIP.

*gpu-slice-elements* (256M)
	The most elements in one kernel launch.

*gpu-tuning*
	Overrides for how GPU kernels are chosen, meant for measuring. They change no
	result.

*gpu-hang-seconds* (120)
	If the GPU takes this long over one batch of work, it counts as hung, and the
	daemon exits. If you raise this, also raise the unit's *WatchdogSec*, which is
	90.

# GPU KERNELS

*cache-bytes* (256M)
	The size limit of the kernel cache on disk. 0 turns that cache off.

*cache-kernels* (512)
	How many kernels stay loaded.

*compilers* (4)
	How many compiler processes may run at once.

*compile-seconds* (120)
	How long a compiler process may run before it is killed.

# RUNNING

*drain-seconds* (10)
	How long a stopping daemon keeps working on the requests that it has accepted.

*log-jobs* (no)
	With *yes*, the daemon logs each job as a line for *gpureduce replay*. It
	never logs the data.

*single-user* (no)
	Set this to *yes* if the daemon serves only the user who runs it. The socket
	then has the mode 0600, that user's quotas of bytes default to the totals, and
	released shared buffers do not count.

# LIMITS

A request that would exceed a limit is refused, with a message that names it. The
command *gpureduce status* shows the current limits. Below, "the memory" is the
host's memory, or the limit of the daemon's cgroup if that is lower.

*message-bytes* (16M)
	The size of one request, or of the output in one reply.

*unanswered-requests* (4096)
	The requests in progress on one connection. At the limit, the daemon pauses
	reading instead of refusing.

*connections* (4096), *connections-per-user* (1024)
	Open connections. One that exceeds the limit is closed at once.

*buffers* (49152), *buffers-per-user* (16384), *buffers-per-connection* (4096)
	Shared and resident buffers. The default total stays below the 65530 mappings
	that Linux allows a process.

*published* (4096), *published-per-user* (1024)
	Tensors that are published under a name.

*shared-bytes*, *shared-bytes-per-user*
	The size of shared buffers, which are clients' memory that the daemon maps.
	Pages count whether they have been touched or not. A buffer that a job has
	used also counts after its release, for as long as any process holds it. The
	default is half the memory, and 3/4 of the total for each user.

*resident-bytes*, *resident-bytes-per-user*
	The size of resident buffers, which the daemon holds for clients, and of jobs'
	workspaces. The default is the GPU's memory, or without a GPU a quarter of the
	memory. Each user gets 3/4 of the total.

*queued-bytes*, *queued-bytes-per-user*
	The size of requests in progress, and of replies that have not been sent yet.
	The default is an eighth of the memory, but at most 2G. Each user gets 3/4 of
	the total, but at most 512M.

*compiles* (1024), *compiles-per-user* (256)
	GPU kernels that are being compiled, or are waiting to be.

# EXAMPLE

These settings leave most of a GPU's memory to a training run that shares it:

```
gpu-memory-bytes = 2G
resident-bytes-per-user = 512M
threads = 4
```

# SEE ALSO

*gpureduced*(8), *gpureduce*(1)
