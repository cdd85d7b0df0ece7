gpureduce(1) "gpureduce"

# NAME

gpureduce - reduce a tensor or take its softmax, and look into the daemon

# SYNOPSIS

*gpureduce* _OP_ _FILE_[:_TENSOR_] [_OPTION_]...++
*gpureduce* *softmax-backward*|*log-softmax-backward* _Y_ _DY_ [_OPTION_]...++
*gpureduce* *logprob* _LOGITS_ _INDICES_ [_OPTION_]...++
*gpureduce* _COMMAND_ [_ARGUMENT_]... [_OPTION_]...

# DESCRIPTION

*gpureduce* sends a tensor of a file to *gpureduced*(8), and
prints or saves the result. A file with one tensor needs no :_TENSOR_. In place of
a file, @_NAME_ or @_USER_/_NAME_ is a tensor published in the daemon. Printed
numbers read back to the same bits, which are the same on the CPU and a GPU.

Results go to standard output and messages to standard error. Options may stand
anywhere. Of several choices the first is the default.

# OPERATORS

Over all axes, unless *--axis* names some:

	*sum*, *mean*, *prod*, *prod-nonzero*, *min*, *max*, *absmax*, *argmin*,
	*argmax*, *any*, *all*, *count-nonzero*, *norm*, *var*, *std*, *logsumexp*,
	*log-sum*

Over the last axis, unless *--axis* names others:

	*softmax*, *log-softmax*, *softmax-backward*, *log-softmax-backward*, *topk*,
	*logprob*, *entropy*

## Options of all operators

*--axis* _A_[,_B_...]
	The axes to reduce. Negative ones count from the end; *all* and *none* work too.

*--keepdims*
	Keep the reduced axes, with extent 1.

*--out-dtype* _T_
	One of f16, bf16, f32, f64, i8, u8, i16, u16, i32, u32, i64 and bool. A float's
	default is its own type.

*-o*, *--output* _FILE_
	Write the result there instead of printing it, in the format of its extension,
	or else as .npy. An existing file survives a failure.

*--format* *table*|*json*|*csv*|*tsv*|*npy*|*safetensors*
	The format, whatever the extension.

*--device* *auto*|*cpu*|*gpu*
	Where to run. *gpu* without a GPU is an error.

*--deadline* _SECONDS_
	Fail if the daemon has not finished the job by then.

*--alpha* _A_, *--beta* _B_, *--old-output* _FILE_[:_TENSOR_]
	Give _A_ times the result, plus _B_ times the old output (1 and 0).

*--nan* *propagate*|*omit*|*zero*
	What a NaN in the input does.

*--accumulate* *f32*|*f64*
	The default is f64 for f64 input.

*--round* *nearest*|*trunc*
	From a float result to an integer type.

## Options of min, max, absmax, argmin, argmax and topk

*--indices*, *--indices-output* _FILE_
	Print each extreme's index beside it, or write the indices there.

*--index-dtype* *i64*|*i32*
	The type of the indices.

*--tie* *first*|*last*, *--nan-index* *first*|*last*
	Which of equal extremes wins, and which of several NaNs.

## Options of norm

*--p* _P_
	At least 1, or *inf* (2). The norm is a root of S, the sum of |x|^_P_.

*--eps* _E_, *--eps-mode* *add*|*max*
	Take the root of S + _E_, or of the greater of the two (0).

*--no-root*
	Leave out the root.

## Options of var and std

*--correction* _C_
	Divide by the count less _C_ (0).

## Options of topk

*-k*, *--k* _K_
	How many, from 1 to 1024.

*--scores* *values*|*probabilities*|*log-probabilities*
	What to give beside the indices.

## Options of softmax, log-softmax, topk, logprob and entropy

*--temperature* _T_
	Divide the exponent by _T_ (1).

*--masked* *nan*|*zero*
	The probabilities in a row of only -inf.

# INPUT FILES

A file is .npy, .npz, .safetensors, the index or folder of a sharded checkpoint,
CSV or TSV, or raw bytes. *-* is standard input. It need not fit in memory; what
cannot be mapped as it is goes through a temporary file in $TMPDIR or _/var/tmp_.
A file that is written to while it is read makes the command fail.

*--dtype* _T_, *--shape* _AxBx..._
	The type and extents of raw bytes. A table is read as f64, or as f32 or i64.

Where a table can be read in two ways, the message names one of these:

*--separator* *comma*|*semicolon*|*tab*|*space*, *--decimal* *point*|*comma*
	What stands between cells, and before a fraction.

*--header* _LINE_|*none*
	The line that names the columns.

*--skip* _LINES_, *--columns* _LIST_
	Leave out lines, as in 2,40-; take only some columns, by name or as in 2-5.

*--missing* _LIST_
	Read these cells as NaN too, as in '?,-999'. An empty item, as in *--missing* '',
	makes a row or column of empty cells all NaN; otherwise it is left out.

# COMMANDS

*stats* _FILE_[:_TENSOR_]...
	Print a line for each tensor, or column of a table: its counts of NaN, infinity
	and zero, and the min, max, mean, std and norm of its finite values. *--match*
	_GLOB_ chooses tensors. With *--check*, a NaN or an infinity makes it exit with 1.
	Of a folder, it reads every .safetensors, .npy and .npz file at any depth. A
	damaged file is a failure, and one of another format gets a notice.

*explain* _OP_ [_FILE_[:_TENSOR_]]...
	Show a job's output, device, plan and workspace without running it. It takes
	the operator's options, and in place of a file *--shape* _AxBx..._ and *--dtype*
	_T_. *--layout* _TAG_ and *--out-layout* _TAG_ take oneDNN's tags.

*replay* _FILE_|*-*
	Run the problems of a log from MIOpen, or from a daemon with *log-jobs*, on
	seeded data, and print the median time of *--repeat* _N_ runs (5).

*bench* [_ROW_]...
	Measure this machine on a table of common shapes, and check each result.
	*--bytes* _N_ resizes the inputs.

*tensors* *put* _NAME_ _FILE_[:_TENSOR_]
	Publish one read-only copy of a tensor in the daemon. It stays, on your quota,
	until it is removed or the daemon ends. *--everyone* lets every user read it.

*tensors* [*list*], *tensors* *remove* _NAME_...
	List the published tensors that you can read, or remove some.

*status*
	Show the daemon's devices, memory, cache, clients, limits and counters.

*metrics*
	Print the counters and limits in Prometheus's text format.

*doctor*
	Say why no GPU is in use, and what to do; or check a set of jobs on the GPU bit
	for bit against the CPU. *--root* _DIR_ looks at the _sys_ and _dev_ in _DIR_.

*cache* *warm* [_FILE_|*-*]
	Compile GPU kernels now, for the jobs of a log or for a set of common ones.

## For root and the daemon's user

These two also see all users in *status* and *metrics*.

*top*
	Show each client's jobs per second, GB/s, queue time and batch size, anew every
	*--interval* _SECONDS_ (1), until *q* or for *--count* _N_ updates.

*watch*
	Print the daemon's events as lines of JSON, without end or *--count* _N_ of them.

*cache* [*list*], *cache* *clear*
	List or forget the compiled GPU kernels.

# COMMON OPTIONS

*--json*
	Print JSON.

*--socket* _PATH_
	The daemon's socket.

*-h*, *--help*
	Show the command's options, with examples.

*--version*
	Print the version.

# WHICH DAEMON

The socket is *--socket*, else $GPUREDUCE_SOCKET, else
$XDG_RUNTIME_DIR/gpureduce/socket, else _/run/gpureduce/socket_. A socket that was
named, or that exists and refuses, is an error. If none is named and neither
default exists, a command that computes starts a private daemon, which ends with
it.

# EXIT STATUS

As in _sysexits.h_: 64 for wrong usage; 65 for bad data or a limit; 66 if an input
cannot be opened; 69 without a daemon or GPU, or if *doctor* finds a problem; 70 if
the GPU or its compiler failed, or a result is wrong;
71 when out of memory; 73 if an output cannot be made; 74 if reading or
writing failed; 75 if the daemon went away or the deadline passed; 76 if it is of
another release; 77 for what only root, the daemon's user or a tensor's owner may do.

# EXAMPLES

```
gpureduce stats model.safetensors --check
gpureduce sum x.npy --axis 0
gpureduce std model.safetensors:wte.weight --out-dtype f64
gpureduce max x.npy --axis -1 --indices --nan omit --json
gpureduce softmax logits.npy --temperature 0.7 -o probabilities.npy
```

# SEE ALSO

*gpureduced*(8), *gpureduce.conf*(5)

The Debian package has the whole manual in _/usr/share/doc/gpureduce/docs_.
