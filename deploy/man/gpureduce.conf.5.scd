gpureduce.conf(5) "gpureduce"

# NAME

gpureduce.conf - settings of the gpureduce daemon

# SYNOPSIS

_/etc/gpureduce/gpureduce.conf_++
_~/.config/gpureduce/gpureduce.conf_

# DESCRIPTION

The system's units pass the first file to *gpureduced*(8), and a user's unit the
second. Under another installation prefix than _/usr_, the first lies below that
prefix. A commented copy is _share/gpureduce/gpureduce.conf_ below the prefix.

Each line is _name_ = _value_, empty, or a comment that begins with *#*. Values
are not quoted. Numbers may end in *K*, *M*, *G* or *T*, which are powers of 1024.
Options on the daemon's command line override the file.

A mistake is reported with its line number. It keeps the daemon from starting,
and makes a reload change nothing.

A reload changes the limits and *gpu-pinned-bytes*, *gpu-slice-elements*, *gpu-hang-seconds*,
*cache-kernels*, *compilers*, *compile-seconds*, *drain-seconds* and *log-jobs*. Any
other change needs a restart, and the log says so.

Defaults follow the names in parentheses.

# PLACES

*socket*
	Where to listen, unless systemd passes a socket. The default is
	$GPUREDUCE_SOCKET, else $XDG_RUNTIME_DIR/gpureduce/socket, else
	_/run/gpureduce/socket_.

*tenant*
	A further socket, as _NAME_:_PATH_ or _NAME_:_PATH_:_MODE_. Whoever connects
	through it is the tenant _NAME_, which counts as one user and is never an
	administrator. _PATH_ is absolute. _MODE_ is octal, and without it the socket
	follows the umask. Each use adds a socket, up to 256. The system's daemon
	cannot make files, so give it *gpureduce-tenant@*_NAME_*.socket* instead.

*events-dir*
	The directory of the event stream: an absolute path, closed to other users.
	The default is $RUNTIME_DIRECTORY, else the socket's path followed by _.events_.

*cache-dir*
	Where compiled GPU kernels are kept. It is not used if another user can write
	to it. The default is $CACHE_DIRECTORY, else $XDG_CACHE_HOME/gpureduce, else
	_~/.cache/gpureduce_, else _/var/cache/gpureduce_.

# DEVICES

*device* (auto)
	*cpu* loads no GPU runtime. *gpu* fails without a GPU, and runs jobs there
	unless they ask for the CPU.

*threads*
	CPU workers. The default is one for each core, within the cgroup's CPU limit.

*cpu-variant*
	*avx512*, *avx2*, *neon* or *baseline*. The default is the best there is.

*cpu-slice-elements* (1M)
	About the most that a worker does before it looks for other work.

*gpu-runtime* (auto)
	*hip* or *cuda*; *auto* tries the cards of both, in that order, before any
	integrated GPU.

*gpu-device*
	Which of the runtime's GPUs to take, counted from 0. The default is the first
	card.

*gpu-library-path*
	Folders, separated by colons, in which to look for HIP and NVRTC before the usual
	places. A folder into which pip has installed NVRTC will do.

*gpu-wait* (sleep)
	With *spin*, a thread that waits for the GPU keeps a core busy, and answers a
	little sooner.

*gpu-memory-bytes*
	A cap on all the device memory that the daemon allocates. By default there is
	none.

*gpu-self-check* (yes)
	Whether to compare some of the GPU's results with the CPU's before trusting it.

*gpu-streams* (4)
	More streams overlap more jobs, but can keep an idle RDNA3 card at full load.

*gpu-piece-bytes* (16M)
	Pinned memory, and as much device memory, that each stream holds for host data.

*gpu-pinned-bytes*
	The most of shared buffers that is pinned, so that the GPU moves it without a copy.
	The default is 4G with CUDA, and 0 with HIP.

*gpu-slice-elements* (256M)
	The most in one launch.

*gpu-tuning*
	Overrides for the choice of GPU kernels, for measuring. They change no result.

*gpu-hang-seconds* (120)
	A stream that is busy for so long counts as hung, and the daemon exits. Raise
	the unit's *WatchdogSec* (90) in step with it.

# GPU KERNELS

*cache-bytes* (256M)
	The size of the cache on disk; 0 turns it off.

*cache-kernels* (512)
	How many are loaded at once.

*compilers* (4)
	Compiler processes at once.

*compile-seconds* (120)
	The time after which a compiler is killed.

# RUNNING

*drain-seconds* (10)
	How long a stopping daemon goes on with the requests that it has taken.

*log-jobs* (no)
	*yes* logs each job, without its data, as a line for *gpureduce replay*.

*single-user* (no)
	*yes* is for a daemon that serves only the user who runs it. Its socket has
	mode 0600, that user's quotas of bytes default to the totals, and released
	shared buffers do not count.

# LIMITS

A request past a limit is refused with a message that names it.
*gpureduce status* shows the limits in force. Below, "the memory" is the host's, or
the limit of the daemon's cgroup if that is less.

*message-bytes* (16M)
	One request, or the output in one reply.

*unanswered-requests* (4096)
	For each connection. Past it the daemon stops reading, and refuses nothing.

*connections* (4096), *connections-per-user* (1024)
	A further connection is closed at once.

*buffers* (49152), *buffers-per-user* (16384), *buffers-per-connection* (4096)
	Shared and resident buffers. Linux allows a process 65530 mappings.

*published* (4096), *published-per-user* (1024)
	Tensors published under a name.

*shared-bytes*, *shared-bytes-per-user*
	Clients' memory that is mapped, whether touched or not. A buffer that a job has
	used also counts after its release, while any process keeps it alive. The
	defaults are half the memory, and 3/4 of the total.

*resident-bytes*, *resident-bytes-per-user*
	Resident buffers and jobs' workspaces. The defaults are the GPU's memory, else
	a quarter of the memory, and 3/4 of the total.

*queued-bytes*, *queued-bytes-per-user*
	Requests in progress and unsent replies. The defaults are an eighth of the
	memory up to 2G, and 3/4 of that up to 512M.

*compiles* (1024), *compiles-per-user* (256)
	GPU kernels on their way.

# EXAMPLE

Share a GPU with a training run, and leave it most of the memory:

```
gpu-memory-bytes = 2G
resident-bytes-per-user = 512M
threads = 4
```

# SEE ALSO

*gpureduced*(8), *gpureduce*(1)
