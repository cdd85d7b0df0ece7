gpureduce(1) "gpureduce"

# NAME

gpureduce - reduce or search a tensor, take its softmax, and look into the daemon

# SYNOPSIS

*gpureduce* _OP_ _FILE_[:_TENSOR_] [_OPTION_]...++
*gpureduce* *softmax-backward*|*log-softmax-backward* _Y_ _DY_ [_OPTION_]...++
*gpureduce* *logprob* _LOGITS_ _INDICES_ [_OPTION_]...++
*gpureduce* *vecdot*|*squared-distance*|*cosine*|*kl*|*compare* _X_ _Y_ [_OPTION_]...++
*gpureduce* *search* _TABLE_ _QUERIES_ *-k* _K_ [_OPTION_]...++
*gpureduce* _COMMAND_ [_ARGUMENT_]... [_OPTION_]...

# DESCRIPTION

*gpureduce* reads a tensor from a file, has *gpureduced*(8) apply an operator to
it, and prints or saves the result. If the file has only one tensor, you can leave
out :_TENSOR_. In place of a file, @_NAME_ or @_USER_/_NAME_ means a tensor that
is published in the daemon. A result has the same bits on the CPU and on a GPU,
and is printed with enough digits to read those bits back.

Results go to standard output, and messages go to standard error. Options can come
before or after the other arguments. Where an option lists choices, the first is
the default.

# OPERATORS

These operators reduce all axes, unless *--axis* names some:

	*sum*, *mean*, *prod*, *prod-nonzero*, *min*, *max*, *absmax*, *argmin*,
	*argmax*, *any*, *all*, *count-nonzero*, *norm*, *var*, *std*, *logsumexp*,
	*log-sum*, *quantile*, *median*, *histogram*, *compare*

These work along the last axis, unless *--axis* names others:

	*softmax*, *log-softmax*, *softmax-backward*, *log-softmax-backward*, *topk*,
	*logprob*, *entropy*, *vecdot*, *squared-distance*, *cosine*, *kl*

The last four and *compare* take two inputs, which broadcast against each other as
in NumPy. The second may also be a list of numbers, or :_NAME_ for a column or
tensor of the first one's file.

*kl* gives the KL divergence of the softmax of _X_ from that of _Y_, in nats.
*compare* says where and how far _X_ differs from the reference _Y_. Its result is
a record, which can be written as a table, JSON, CSV or TSV.

*search* finds the best rows of a _TABLE_, N x D, for each of the _QUERIES_, Q x D
or D. It prints a line for each match, with the query, the rank, the row's index
and the score. Where there are too few rows, the index is -1.

## Options of all operators

*--axis* _A_[,_B_...]
	The axes to reduce. Negative axes count from the end. *all* means every axis,
	and *none* means no axis.

*--keepdims*
	Keep the reduced axes in the output, with a length of 1.

*--out-dtype* _T_
	The output's type: f16, bf16, f32, f64, i8, u8, i16, u16, i32, u32, i64 or
	bool. A float input keeps its type by default.

*-o*, *--output* _FILE_
	Write the result to _FILE_ instead of printing it. The format follows the
	extension, and is .npy if that is unknown. If the command fails, an existing
	file is left as it was.

*--format* *table*|*json*|*csv*|*tsv*|*npy*|*safetensors*
	Use this output format, whatever the extension is.

*--device* *auto*|*cpu*|*gpu*
	Where the job runs. *gpu* is an error if there is no GPU.

*--deadline* _SECONDS_
	Fail if the daemon has not finished the job within this time.

*--alpha* _A_, *--beta* _B_, *--old-output* _FILE_[:_TENSOR_]
	Give _A_ times the result, plus _B_ times the old output in _FILE_. The
	defaults are 1 and 0.

*--nan* *propagate*|*omit*|*zero*
	Let a NaN in the input make the result NaN, leave it out, or read it as 0.

*--accumulate* *f32*|*f64*
	The type of the arithmetic. For f64 input the default is f64.

*--round* *nearest*|*trunc*
	How a float result is rounded for an integer output.

*histogram*, *search* and *compare* take no *--alpha*, *--beta* or *--nan*.

## Masks, weights and groups

Each _FILE_ here may also be a column or tensor of the input's own file, written
as :_NAME_ or just _NAME_, or a list of numbers such as 1,0,1. A mask and weights
broadcast to the input as in NumPy.

*--where* _FILE_
	Leave out the elements where this mask is false. All but the backward
	operators take it.

*--weights* _FILE_
	A weight for each element, for *sum*, *mean*, *var* and *std*.

The reductions, *softmax*, *log-softmax*, *quantile* and *median* can work in
groups along one axis, which for a table is 0 by default:

*--by* _COLUMN_
	Group the rows of a table by the text or numbers in this column. The groups
	are sorted by name. A row whose cell is empty is in no group.

*--labels* _FILE_, *--groups* _G_
	The group of each position along the axis, and how many groups there are. The
	default is the largest label + 1. A negative label is in no group.

*--offsets* _FILE_
	Where each group begins, and where the last one ends.

## Options of min, max, absmax, argmin, argmax and topk

*--indices*, *--indices-output* _FILE_
	Print each selected value's index beside it, or write the indices to _FILE_.

*--index-dtype* *i64*|*i32*
	The type of the indices.

*--index-offset* _N_
	Add _N_ to each index, as for a shard that begins there.

*--tie* *first*|*last*, *--nan-index* *first*|*last*
	Which of several equal values is selected, and which of several NaNs.

## Options of norm

*--p* _P_
	The exponent, which is at least 1 and may be *inf*. The default is 2. The norm
	is a root of S, the sum of |x|^_P_.

*--eps* _E_, *--eps-mode* *add*|*max*
	Take the root of S + _E_, or of the larger of the two. The default _E_ is 0.

*--no-root*
	Do not take the root.

## Options of var and std

*--correction* _C_
	Divide by the number of elements minus _C_. The default is 0.

## Options of topk

*-k*, *--k* _K_
	How many values to select, from 1 to 1024.

*--scores* *values*|*probabilities*|*log-probabilities*
	What to give for each selected element, besides its index.

*--smallest*, *--largest* *true*|*false*
	Select the smallest values, with NaN last, or the largest.

## Options of search

It also takes *--indices-output*, *--index-dtype* and *--index-offset*. Its mask
has a value for each row of the table, or a row of those for each query.

*-k*, *--k* _K_
	How many rows to find for each query, from 1 to 1024.

*--metric* *dot*|*cosine*|*l2*
	How a row is scored. *l2* is the squared distance, and puts the smallest first.

## Options of compare

It also takes *--tie* and *--index-offset*.

*--rtol* _R_, *--atol* _A_
	Two finite numbers match if |x - y| <= _A_ + _R_ |y|. Both defaults are 0.

## Options of quantile and median

*--q* _LIST_|_FILE_
	For *quantile*, up to 64 numbers from 0 to 1, as in 0.1,0.5,0.9. The results
	lie along a new last axis, unless there is only one number.

*--method* *linear*|*lower*|*higher*|*nearest*|*midpoint*
	What to give if the quantile lies between two values, as in NumPy.

## Options of histogram

The counts lie along a new last axis. On a terminal, each has a bar.

*--bins* _N_|_LIST_|_FILE_
	The number of equal bins, up to 65536, or their edges. The default is 10.

*--range* _LO_,_HI_
	The ends of equal bins. The default is the finite minimum and maximum.

*--outliers*
	Also count the values below the first edge, those above the last, and NaNs.

*--edges-output* _FILE_
	Write the edges to _FILE_. Every output format but .npy has them too.

## Options of softmax, log-softmax, topk, logprob, entropy and kl

*--temperature* _T_|_FILE_
	Divide the logits by _T_. The default is 1. A file has one for each row.

*--masked* *nan*|*zero*
	Whether a row of only -inf has the probabilities NaN or 0. *kl* does not take it.

# INPUT FILES

An input can be .npy, .npz, .safetensors, a file of PyTorch's (whose pickle is read
as data, and never run), the index or folder of a sharded
checkpoint, CSV, TSV or raw bytes. *-* means standard input. The input need not
fit in memory. If it cannot be mapped as it is, it goes through a temporary file
in $TMPDIR or _/var/tmp_. The command fails if a file is written to while it is
being read.

*--dtype* _T_, *--shape* _AxBx..._
	The type and shape of a file of raw bytes. A table is read as f64, unless you
	give the type f32 or i64. Of the two inputs of *vecdot*, *squared-distance*,
	*cosine*, *kl*, *compare* and *search*, these options describe the one that
	needs them. If both are raw, the second has as many rows as it holds.

If a table can be read in two ways, the command's message names the option that
settles it:

*--separator* *comma*|*semicolon*|*tab*|*space*, *--decimal* *point*|*comma*
	The character between cells, and the decimal mark.

*--header* _LINE_|*none*
	The number of the line that has the column names.

*--skip* _LINES_, *--columns* _LIST_
	Leave out some lines, given as in 2,40-. Read only some columns, given by name
	or by number as in 2-5.

*--missing* _LIST_
	Also read these cells as NaN, as in '?,-999'. If the list has an empty item,
	as in *--missing* '', an empty row or column is kept as NaNs. Otherwise it is
	left out.

# COMMANDS

*stats* _FILE_[:_TENSOR_]...
	Print a line for each tensor, or for each column of a table. It counts the
	NaNs, infinities and zeros, and gives the minimum, maximum, mean, standard
	deviation and norm of the finite values. *--match* _GLOB_ selects tensors by
	name. With *--check*, the command exits with 1 if there is a NaN or an
	infinity. Given a folder, it reads every .safetensors, .npy and .npz file in
	it and its subfolders, or if there is none, every PyTorch file. It fails if a
	file is damaged, and prints a notice for a tensor file that it does not read.
	It takes a mask and groups as the operators do.

	A line with a NaN or an infinity has the coordinates of the first. *--trouble*
	shows only such lines, and those of tensors that are all zeros. *--sort*
	_COLUMN_ sorts by *name* or by a figure, with the greatest first, or the least
	*min*. *--histogram* draws each line's finite values in 16 bins. A member that
	is not numeric gets a notice, and does not fail *--check*.

*diff* _A_[:_TENSOR_] _B_[:_TENSOR_]
	Pair the tensors of two files or folders by name, with _B_ as the reference.
	Print those whose values differ, worst first, with the place of the largest
	difference, and list the names and shapes that do not pair. Formats and types
	may differ, and two lone tensors pair whatever their names are. The command
	exits with 0 if all is the same, and with 1 if anything differs.

	*--rtol* _R_ and *--atol* _A_ are as for *compare*. *--strip-prefix* _TEXT_
	takes a prefix off the names of both sides, and may be repeated. *--match*
	_GLOB_ selects tensors by name. *--all* prints the tensors that match, too.

*explain* _OP_ [_FILE_[:_TENSOR_]]...
	Show a job's output, device, plan and workspace without running it. It takes
	the operator's options. In place of a file, you can give *--shape* _AxBx..._
	and *--dtype* _T_. *--layout* _TAG_ and *--out-layout* _TAG_ take oneDNN's
	layout tags.

*replay* _FILE_|*-*
	Run the jobs in a log on reproducible random data. The log comes from MIOpen,
	or from a daemon with the setting *log-jobs*. For each job, print the median
	time of 5 runs, or of *--repeat* _N_ runs.

*bench* [_ROW_]...
	Measure this machine on a list of common shapes, or only on those that you
	name, and check each result. *--bytes* _N_ resizes the inputs.

*tensors* *put* _NAME_ _FILE_[:_TENSOR_]
	Publish one read-only copy of a tensor in the daemon, so that many processes
	can use it. It counts against your quota until it is removed or the daemon
	stops. *--everyone* lets every user read it. *--replace* takes the place of
	the tensor that has the name, in one step. Each tensor of a name has a greater
	version than the last, which *--as-version* _N_ lets you choose.

*tensors* [*list*], *tensors* *remove* _NAME_...
	List the published tensors that you can read, or remove some.

*status*
	Show the daemon's devices, memory, cache, clients, limits and counters.

*metrics*
	Print the counters and limits in Prometheus's text format.

*doctor*
	Say why no GPU is in use, and what to do about it. If one is in use, check
	that it gives the same bits as the CPU on a set of jobs. With *--root* _DIR_,
	look for _sys_ and _dev_ under _DIR_.

*cache* *warm* [_FILE_|*-*]
	Compile GPU kernels in advance, for the jobs in a log or for a set of common
	jobs.

## For root and the daemon's user

Root and the daemon's user can run the following commands. They also see all users
in *status* and *metrics*.

*top*
	Show each client's jobs per second, GB/s, time in the queue, batch size, and
	how many searches shared a read with its own.
	The display is updated every second, or every *--interval* _SECONDS_. It runs
	until you press *q*, or for *--count* _N_ updates.

*watch*
	Print the daemon's events as lines of JSON, until you interrupt it or it has
	printed *--count* _N_ of them.

*cache* [*list*], *cache* *clear*
	List or delete the compiled GPU kernels.

# COMMON OPTIONS

*--json*
	Print JSON.

*--socket* _PATH_
	Use the daemon that listens at _PATH_.

*-h*, *--help*
	Show the command's options, with examples.

*--version*
	Print the version.

# WHICH DAEMON

The command uses the socket given with *--socket*, else $GPUREDUCE_SOCKET, else
$XDG_RUNTIME_DIR/gpureduce/socket, else _/run/gpureduce/socket_. It fails if it
cannot connect to a socket that you named, or to a default socket that exists. If
you named none and neither default exists, a command that runs jobs starts a
private daemon, which exits when the command does.

# EXIT STATUS

Apart from 0 and 1, the codes are those of _sysexits.h_.

*0*
	The command succeeded.

*1*
	*stats --check* found a NaN or an infinity, or *diff* found a difference.

*64*
	An option, axis or tensor name is wrong.

*65*
	The data is bad, or a limit was exceeded.

*66*
	An input cannot be opened.

*69*
	There is no daemon or no GPU, or *doctor* found a problem.

*70*
	The GPU or its compiler failed, or a result is wrong.

*71*
	Memory ran out.

*73*
	An output cannot be created.

*74*
	Reading or writing failed.

*75*
	The daemon went away, or the deadline passed.

*76*
	The daemon's release does not know the request, or its reply is malformed.

*77*
	Only root, the daemon's user or the tensor's owner may do this.

# EXAMPLES

```
gpureduce stats model.safetensors --check
gpureduce diff half.safetensors model.safetensors --rtol 0.004
gpureduce sum x.npy --axis 0
gpureduce mean sales.csv --by region --weights units
gpureduce histogram times.npy --bins 20
gpureduce std model.safetensors:wte.weight --out-dtype f64
gpureduce max x.npy --axis -1 --indices --nan omit --json
gpureduce softmax logits.npy --temperature 0.7 -o probabilities.npy
gpureduce search @embeddings queries.npy -k 10 --metric cosine
```

# SEE ALSO

*gpureduced*(8), *gpureduce.conf*(5)

The Debian package has the whole manual in _/usr/share/doc/gpureduce/docs_.
