/* How a tensor and a job are described. Programs include <gpureduce.h>, which includes this. */
#ifndef GPUREDUCE_TYPES_H
#define GPUREDUCE_TYPES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRED_MAX_RANK 8
#define GRED_MAX_K 1024
#define GRED_MAX_DEPTH (1 << 20) /* elements in a row of a table that is searched */
#define GRED_MAX_QUANTILES 64
#define GRED_MAX_BINS 65536
#define GRED_MAX_GROUPS INT32_MAX
#define GRED_MAX_LABELS INT32_MAX
#define GRED_MAX_ELEMENTS (INT64_C(1) << 40)

/* ---- Vocabulary. The numbers are those of gpureduce.proto and never change. ---- */

typedef enum gred_status {
    GRED_OK = 0,
    GRED_ERR_INVALID = 1,       /* the request makes no sense; the message says which part */
    GRED_ERR_UNSUPPORTED = 2,   /* a field or enum number that this release does not know */
    GRED_ERR_LIMIT = 3,         /* past a stated limit or quota, which the message names */
    GRED_ERR_NO_MEMORY = 4,     /* host or device memory ran out; only this request failed */
    GRED_ERR_NO_DEVICE = 5,     /* the device that was asked for cannot run the job */
    GRED_ERR_COMPILE = 6,       /* the GPU compiler failed or crashed */
    GRED_ERR_DEVICE = 7,        /* the GPU failed; the daemon is about to exit */
    GRED_ERR_SKIPPED = 8,       /* the job was marked `follows`, and the job before it failed */
    GRED_ERR_NO_DAEMON = 9,     /* no socket was named, and neither default socket exists */
    GRED_ERR_CONNECT = 10,      /* the socket is missing, refuses, or has an untrusted owner */
    GRED_ERR_DISCONNECTED = 11, /* the connection ended; jobs in flight may or may not have run */
    GRED_ERR_PROTOCOL = 12,     /* the other end sent something malformed */
    GRED_ERR_FORKED = 13,       /* the client belongs to the parent of this process */
    GRED_ERR_AGAIN = 14,        /* gred_wait() ran out of time; the job is still in flight */
    GRED_ERR_CANCELLED = 15,    /* by gred_cancel(); outputs may be partly written */
    GRED_ERR_DEADLINE = 16,     /* a deadline or time limit passed; outputs may be partly written */
    GRED_ERR_LOST = 17,         /* the buffer went with a restart, or was published and removed */
    GRED_ERR_DENIED = 18,       /* only for the daemon's user and root, or for the owner */
    GRED_ERR_NOT_FOUND = 19,    /* nothing that this user may see is published under the name */
    GRED_ERR_EXISTS = 20        /* this user has already published something under the name */
} gred_status;

typedef enum gred_dtype {
    GRED_DTYPE_DEFAULT = 0, /* where a type may be left to the operator */
    GRED_F16 = 1,
    GRED_BF16 = 2,
    GRED_F32 = 3,
    GRED_F64 = 4,
    GRED_I8 = 5,
    GRED_U8 = 6,
    GRED_I16 = 7,
    GRED_U16 = 8,
    GRED_I32 = 9,
    GRED_U32 = 10,
    GRED_I64 = 11,
    GRED_BOOL = 12,          /* one byte; anything but 0 is true */
    GRED_F8E4M3 = 13,        /* input only; no infinities (PyTorch's float8_e4m3fn) */
    GRED_F8E5M2 = 14,        /* input only */
    GRED_STATE = 15,         /* 64 opaque bytes, aligned to 8: a partial result. See gred_job. */
    GRED_SUMMARY = 16,       /* a gred_summary: the result of stats */
    GRED_SUMMARY_STATE = 17, /* 128 opaque bytes, aligned to 8: a partial result of stats */

    /* These five are only for the inputs of stats, histogram and compare. */
    GRED_U64 = 18,
    GRED_F8E4M3FNUZ = 19,
    GRED_F8E5M2FNUZ = 20,
    GRED_F8E8M0 = 21, /* a power of two, or NaN */
    GRED_F4E2M1 = 22, /* in the low four bits of a byte of its own */

    GRED_COMPARISON = 23,      /* a gred_comparison: the result of compare */
    GRED_COMPARISON_STATE = 24 /* 128 opaque bytes, aligned to 8: a partial result of compare */
} gred_dtype;

/* What stats says of the elements that it folds, which it reads as f64. This struct never grows. */
typedef struct gred_summary {
    int64_t count; /* of all elements, the next three kinds included */
    int64_t nans, infinities, zeros;

    /* These are of the finite elements. If there is none: -1, NaN, and a norm of 0. */
    int64_t argmin, argmax;
    double min, max, mean, std, norm;
} gred_summary;

/* What compare says of x, against the reference y. This struct never grows. */
typedef struct gred_comparison {
    int64_t count, mismatches;
    int64_t first_mismatch;       /* an index, or -1 */
    int64_t nonfinite_mismatches; /* those in which either side is NaN or infinite */

    /* The rest is of the pairs in which both are finite. If there is none: 0, and the index -1. */
    double max_abs; /* the greatest |x - y| */
    int64_t argmax_abs;
    double max_rel; /* the greatest |x - y| / |y| where y is not 0 */
    double max_ulp; /* the greatest distance in steps of the coarser type */
    double rms, relative_l2, cosine;
} gred_comparison;

typedef enum gred_op {
    GRED_OP_NONE = 0,
    GRED_SUM = 1,
    GRED_MEAN = 2,
    GRED_MIN = 3,
    GRED_MAX = 4,
    GRED_ARGMIN = 5,
    GRED_ARGMAX = 6,
    GRED_VAR = 7,
    GRED_SOFTMAX = 8,
    GRED_LOG_SOFTMAX = 9,
    GRED_SOFTMAX_BACKWARD = 10,
    GRED_LOG_SOFTMAX_BACKWARD = 11,
    GRED_PROD = 12,
    GRED_PROD_NONZERO = 13,
    GRED_ABSMAX = 14,
    GRED_ANY = 15,
    GRED_ALL = 16,
    GRED_COUNT_NONZERO = 17,
    GRED_NORM = 18,
    GRED_STD = 19,
    GRED_LOGSUMEXP = 20,
    GRED_LOG_SUM = 21,
    GRED_STATS = 22,
    GRED_TOPK = 23,
    GRED_LOGPROB = 24,
    GRED_ENTROPY = 25,
    GRED_QUANTILE = 26,
    GRED_MEDIAN = 27,
    GRED_HISTOGRAM = 28,
    GRED_VECDOT = 29,
    GRED_SQUARED_DISTANCE = 30,
    GRED_COSINE = 31,
    GRED_SEARCH = 32,
    GRED_KL = 33,
    GRED_COMPARE = 34
} gred_op;

/* In each of these, 0 is the default. */
typedef enum gred_device { GRED_DEVICE_AUTO, GRED_DEVICE_CPU, GRED_DEVICE_GPU } gred_device;
typedef enum gred_nan { GRED_NAN_PROPAGATE, GRED_NAN_OMIT, GRED_NAN_ZERO } gred_nan;
typedef enum gred_pick { GRED_FIRST, GRED_LAST } gred_pick;
typedef enum gred_eps_mode { GRED_EPS_ADD, GRED_EPS_MAX } gred_eps_mode;
typedef enum gred_round { GRED_ROUND_NEAREST, GRED_ROUND_TRUNC } gred_round;
typedef enum gred_masked { GRED_MASKED_NAN, GRED_MASKED_ZERO } gred_masked;
typedef enum gred_scores { GRED_VALUES, GRED_PROBABILITIES, GRED_LOG_PROBABILITIES } gred_scores;
typedef enum gred_method {
    GRED_LINEAR,
    GRED_LOWER,
    GRED_HIGHER,
    GRED_NEAREST,
    GRED_MIDPOINT
} gred_method;
typedef enum gred_metric { GRED_METRIC_DOT, GRED_METRIC_COSINE, GRED_METRIC_L2 } gred_metric;

/* Names as the command line spells them ("log-softmax", "bf16"); NULL for an unknown number.
 * Operators, and types, are numbered from 1 without gaps. */
const char *gred_status_name(gred_status status);
const char *gred_op_name(gred_op op);
const char *gred_dtype_name(gred_dtype dtype);

/* Bytes in one element; 0 for an unknown type. */
size_t gred_dtype_size(gred_dtype dtype);

/* ---- Tensors and jobs ---- */

typedef struct gred_buffer gred_buffer;

/*
 * A view of memory. Element (0, ..., 0) lies at `data`, or `offset` bytes into `buffer` if that
 * is set. Memory of a shared buffer is used in place, however it is named. Any other memory is
 * copied: an input when the job is submitted, an output when the job is waited for.
 */
typedef struct gred_tensor {
    size_t size;
    gred_dtype dtype;
    int32_t rank;
    int64_t shape[GRED_MAX_RANK];
    int64_t strides[GRED_MAX_RANK]; /* in elements; negative is fine, and so is 0 on an input */
    const char *layout; /* NULL, or a oneDNN tag such as "nChw16c" that replaces the strides */
    void *data;
    gred_buffer *buffer;
    uint64_t offset;
} gred_tensor;

/* Values of gred_job.axis_count besides a count. A count of 0 folds nothing. */
#define GRED_AXES_DEFAULT (-1) /* all, or the last if gred_op_info.last_axis says so */
#define GRED_AXES_ALL (-2)
#define GRED_AXES_INFER (-3) /* those on which `out`, of the input's rank, differs from it */

/*
 * One operator applied to one input. The output may keep the reduced axes as 1 or drop them.
 * In the outputs of topk, k takes the place of the last reduced axis. The quantiles of a row, and
 * the counts of a histogram, lie along a new last axis. An option that means nothing to the
 * operator must stay at its default.
 *
 * Partial results: give a reduction an `out` of type GRED_STATE and it stops before its last
 * step. Run the same operator, with the same options, on an `x` of such states, and it merges
 * them over the given axes, into a result or into further states. The states of stats have the
 * type GRED_SUMMARY_STATE. Only reductions and stats have partial results. So do vecdot,
 * squared-distance, cosine and compare, whose states are merged without a y. Those of compare have
 * the type GRED_COMPARISON_STATE.
 */
typedef struct gred_job {
    size_t size;
    gred_op op;
    int32_t axis_count;
    int32_t axes[GRED_MAX_RANK]; /* negative ones count from the end */

    const gred_tensor *x;       /* the input; for a backward operator, the forward result y */
    const gred_tensor *dy;      /* the gradient, for a backward operator */
    const gred_tensor *out;     /* the result; for argmin and argmax, i64 or i32 indices */
    const gred_tensor *indices; /* optional i64 or i32 output of min, max, absmax, topk, search */

    double alpha, beta;   /* out = alpha * result + beta * out; 1 and 0 */
    double p, eps;        /* norm; 2 and 0 */
    double correction;    /* var, std and stats divide by N - correction; 0 */
    double temperature;   /* softmax, log-softmax, topk, logprob, entropy and kl; 1 */
    int64_t index_offset; /* added to every index: where a piece begins in the whole */

    gred_dtype accumulate;   /* GRED_F32 or GRED_F64; by default f64 only for f64 input */
    gred_dtype state_source; /* when x holds states: the type of the data they were made from */
    gred_nan nan;
    gred_pick tie;       /* which of equal extremes wins */
    gred_pick nan_index; /* which of several NaNs wins */
    gred_eps_mode eps_mode;
    int32_t no_root;    /* norm: leave out the p-th root */
    gred_round round;   /* from a float result to an integer output */
    gred_masked masked; /* what the softmax of a row of only -inf is */
    gred_device device;
    int32_t follows;      /* fail with GRED_ERR_SKIPPED if this client's previous job failed */
    int32_t reserved;     /* 0 */
    uint64_t deadline_us; /* fail if unfinished after this long, or 0; see gred_wait() */

    const gred_tensor *targets; /* logprob: an i64 or i32 index for each result, shaped like it */
    int32_t k;                  /* topk and search: from 1 to GRED_MAX_K */
    gred_scores scores;         /* topk: what `out` gets */

    /*
     * When x is a box out of a larger tensor of its rank: that tensor's shape. Indices then count
     * row-major over its reduced axes, and index_offset is the index there of the box's first
     * element. All 0 for x's own shape.
     */
    int64_t whole_shape[GRED_MAX_RANK];

    /* These two broadcast to x, as in NumPy. */
    const gred_tensor *where;   /* bool: an element whose mask is false is not data */
    const gred_tensor *weights; /* floats, for sum, mean, var and std */

    /*
     * Either of these divides the one reduced axis, of length N, into groups. A reduction's output
     * then has the number of groups in place of that axis. Both are lists of integers.
     */
    const gred_tensor *offsets; /* group g is from offsets[g] up to offsets[g + 1] */
    const gred_tensor *labels;  /* N of them, each below `groups`; a negative one is in no group */
    int64_t groups;

    const gred_tensor *temperatures; /* floats, one for each row, in place of `temperature` */
    const gred_tensor *q;            /* quantile: an f64 from 0 to 1, or a list of them */
    const gred_tensor *edges;        /* histogram: ascending f64, one more than there are bins */

    int32_t smallest;         /* topk: select the smallest values */
    gred_method method;       /* quantile and median: how to choose between two neighbours */
    int32_t outliers;         /* histogram: append the counts of values below, above and NaN */
    gred_dtype state_weights; /* when x holds states: the type of the weights that made them */

    const gred_tensor *y; /* vecdot, squared-distance, cosine, kl, compare; it and x broadcast */

    /*
     * search finds the best k rows of the table x, of the shape (N, d), for each of the queries,
     * (Q, d). `out` gets their scores and `indices` their numbers, both (Q, k). A mask broadcasts
     * to (Q, N). For a single query, all of these may leave out Q.
     */
    const gred_tensor *queries;
    gred_metric metric;
    int32_t reserved_2; /* 0 */

    double rtol, atol; /* compare: finite elements match if |x - y| <= atol + rtol |y| */
} gred_job;

/* A row-major tensor at `data`. */
static inline gred_tensor gred_dense(gred_dtype dtype, int rank, const int64_t *shape,
                                     const void *data)
{
    gred_tensor tensor;
    uint64_t stride = 1;
    int axis;

    memset(&tensor, 0, sizeof tensor);
    tensor.size = sizeof tensor;
    tensor.dtype = dtype;
    tensor.rank = rank;
    tensor.data = (void *)data;
    for (axis = rank <= GRED_MAX_RANK ? rank - 1 : -1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return tensor;
}

/* The bytes that `tensor` spans, with any padding of its layout; -1 if it is not valid. */
int64_t gred_tensor_bytes(const gred_tensor *tensor);

/* A job over the operator's default axes, with every option at its default. */
static inline gred_job gred_job_of(gred_op op, const gred_tensor *x, const gred_tensor *out)
{
    gred_job job;

    memset(&job, 0, sizeof job);
    job.size = sizeof job;
    job.op = op;
    job.axis_count = GRED_AXES_DEFAULT;
    job.x = x;
    job.out = out;
    job.alpha = 1;
    job.p = 2;
    job.temperature = 1;
    return job;
}

/* The same along one axis. */
static inline gred_job gred_job_along(gred_op op, const gred_tensor *x, int axis,
                                      const gred_tensor *out)
{
    gred_job job = gred_job_of(op, x, out);

    job.axis_count = 1;
    job.axes[0] = axis;
    return job;
}

/* Writes the `bins` + 1 edges of equal bins from `low` to `high`, as numpy.linspace gives them. */
void gred_equal_bins(double *edges, int32_t bins, double low, double high);

/* ---- Buffers, published tensors and status ---- */

/* For hipIpcOpenMemHandle() or cuIpcOpenMemHandle(), as gred_daemon_info.gpu_runtime says. */
typedef struct gred_ipc_handle {
    unsigned char bytes[64];
} gred_ipc_handle;

/* Of a published tensor. */
#define GRED_MAX_NAME 127 /* bytes, each a letter, a digit, '.', '_' or '-' */

typedef enum gred_audience { GRED_SAME_USER, GRED_EVERYONE } gred_audience;

/* A named figure: a limit, or a counter such as "kernels_compiled". */
typedef struct gred_figure {
    const char *name;
    uint64_t value;
} gred_figure;

/* Why the daemon does not use a GPU. Treat a number that you do not know as GRED_CAUSE_OTHER. */
typedef enum gred_gpu_cause {
    GRED_CAUSE_OTHER = 0,          /* none of the others */
    GRED_CAUSE_DISABLED = 1,       /* the daemon was told to use the CPU */
    GRED_CAUSE_NO_SUCH_NUMBER = 2, /* the setting gpu-device is past the last device */
    GRED_CAUSE_NO_RUNTIME = 3,     /* the vendor's runtime library is missing or does not load */
    GRED_CAUSE_OLD_RUNTIME = 4,    /* that library lacks a function */
    GRED_CAUSE_LIBRARY_DENIED = 5, /* the daemon's user may not read a library */
    GRED_CAUSE_NO_HIPRTC = 6,
    GRED_CAUSE_NEEDS_NVRTC_11 = 7,
    GRED_CAUSE_NEEDS_NVRTC_12 = 8,
    GRED_CAUSE_NO_DEVICE = 9,        /* the runtime finds none that the daemon may open */
    GRED_CAUSE_OLD_DRIVER = 10,      /* the driver is older than the runtime needs */
    GRED_CAUSE_DRIVER_MISMATCH = 11, /* the kernel module and libcuda are of different releases */
    GRED_CAUSE_NO_FABRIC_MANAGER = 12,
    GRED_CAUSE_COMPILER = 13, /* a kernel did not compile or load */
    GRED_CAUSE_NO_MEMORY = 14,
    GRED_CAUSE_WRONG_RESULTS = 15 /* its self-check gave other bits than the CPU's */
} gred_gpu_cause;

typedef struct gred_gpu_failure {
    gred_gpu_cause cause;
    const char *runtime; /* "hip" or "cuda"; "" if the failure concerns neither */
    const char *reason;  /* for people */
} gred_gpu_failure;

#ifdef __cplusplus
}
#endif

#endif
