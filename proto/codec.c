#include "proto/codec.h"

#include "lib/problem.h"

void gred_message_narrow(ProtobufCMessage *message, ProtobufCMessageDescriptor *type,
                         uint32_t first, unsigned count)
{
    *type = *message->descriptor;
    type->fields = protobuf_c_message_descriptor_get_field(type, first);
    type->n_fields = count;
    message->descriptor = type;
}

/* ---- Tensors ---- */

void gred_tensor_encode(Gred__Tensor *message, const gred_tensor *tensor)
{
    gred__tensor__init(message);
    message->dtype = (Gred__DataType)tensor->dtype;
    message->n_shape = (size_t)tensor->rank;
    message->shape = (int64_t *)tensor->shape;
    if (tensor->layout && *tensor->layout) {
        message->layout = (char *)tensor->layout;
    } else {
        message->n_strides = message->n_shape;
        message->strides = (int64_t *)tensor->strides;
    }
}

gred_status gred_tensor_decode(gred_tensor *tensor, const Gred__Tensor *message, const char *label,
                               struct gred_error *error)
{
    if (message->n_shape > GRED_MAX_RANK)
        return gred_fail(error, GRED_ERR_LIMIT, "%s has rank %zu; the limit is %d", label,
                         message->n_shape, GRED_MAX_RANK);
    if (message->n_strides && message->n_strides != message->n_shape)
        return gred_invalid(error, "%s has %zu strides for %zu axes", label, message->n_strides,
                            message->n_shape);
    if (message->n_strides && *message->layout)
        return gred_invalid(error, "%s has both strides and a layout", label);

    *tensor = gred_dense((gred_dtype)message->dtype, (int)message->n_shape, message->shape, NULL);
    tensor->layout = message->layout;
    tensor->offset = message->offset;
    for (size_t axis = 0; axis < message->n_strides; axis++)
        tensor->strides[axis] = message->strides[axis];
    return GRED_OK;
}

/* ---- Options ---- */

/*
 * Where protobuf-c keeps an option in a message. The value has the type of the job's member,
 * except that a shape is a pointer, whose length is in `quantifier`. An option whose default is
 * not 0 stands in a oneof, and then `quantifier` says whether it is there.
 */
struct field {
    void *value, *quantifier;
    bool in_oneof;
};

static struct field field_of(const gred_option_info *option, const Gred__Options *message)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&gred__options__descriptor, option->field);

    return (struct field){(char *)message + field->offset,
                          (char *)message + field->quantifier_offset,
                          field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF};
}

static void encode_option(Gred__Options *message, const gred_option_info *option,
                          const gred_job *job)
{
    struct field field = field_of(option, message);
    void *member = gred_option_member(option, job);

    if (field.in_oneof)
        *(uint32_t *)field.quantifier = option->field;
    if (option->type == GRED_OPTION_SHAPE) {
        *(size_t *)field.quantifier = (size_t)job->x->rank;
        *(int64_t **)field.value = member;
    } else {
        memcpy(field.value, member, gred_option_bytes(option));
    }
}

static gred_status decode_option(gred_job *job, const gred_option_info *option,
                                 const Gred__Options *message, struct gred_error *error)
{
    struct field field = field_of(option, message);
    void *member = gred_option_member(option, job);

    if (option->type != GRED_OPTION_SHAPE) {
        if (!field.in_oneof || *(uint32_t *)field.quantifier)
            memcpy(member, field.value, gred_option_bytes(option));
        return GRED_OK;
    }

    size_t rank = *(size_t *)field.quantifier;

    if (rank > GRED_MAX_RANK)
        return gred_fail(error, GRED_ERR_LIMIT, "%s has rank %zu; the limit is %d", option->name,
                         rank, GRED_MAX_RANK);
    if (rank)
        memcpy(member, *(int64_t **)field.value, rank * sizeof(int64_t));
    return GRED_OK;
}

/* Most jobs get no Options, since protobuf-c's time goes by the fields that a message could have.
 */
static void encode_options(struct gred_encoded_job *encoded, const gred_job *job)
{
    for (uint64_t set = gred_options_set(job); set;) {
        const gred_option_info *option = gred_options_next(&set);

        if (!option->field)
            continue;
        if (!encoded->job.options)
            gred__options__init(encoded->job.options = &encoded->options);
        encode_option(&encoded->options, option, job);
    }
    encoded->job.device = (Gred__Device)job->device;
    encoded->job.follows = job->follows != 0;
    encoded->job.deadline_us = job->deadline_us;
}

static gred_status decode_options(gred_job *job, const Gred__Job *message, struct gred_error *error)
{
    const gred_option_info *option;

    for (int number = 0; message->options && (option = gred_option_describe(number)); number++)
        if (option->field)
            GRED_TRY(decode_option(job, option, message->options, error));
    job->device = (gred_device)message->device;
    job->follows = message->follows;
    job->deadline_us = message->deadline_us;
    return GRED_OK;
}

/* ---- Axes ---- */

static void encode_axes(struct gred_encoded_job *encoded, const gred_job *job)
{
    if (job->axis_count >= 0) {
        encoded->job.reduce_case = GRED__JOB__REDUCE_AXES;
        gred__axes__init(encoded->job.axes = &encoded->axes);
        encoded->axes.n_axes = (size_t)job->axis_count;
        encoded->axes.axes = (int32_t *)job->axes;
    } else if (job->axis_count != GRED_AXES_DEFAULT) {
        encoded->job.reduce_case = job->axis_count == GRED_AXES_ALL ? GRED__JOB__REDUCE_ALL_AXES
                                                                    : GRED__JOB__REDUCE_INFER_AXES;
        gred__empty__init(encoded->job.all_axes = &encoded->empty);
    }
}

static void decode_axes(gred_job *job, const Gred__Job *message)
{
    if (message->reduce_case == GRED__JOB__REDUCE_ALL_AXES)
        job->axis_count = GRED_AXES_ALL;
    if (message->reduce_case == GRED__JOB__REDUCE_INFER_AXES)
        job->axis_count = GRED_AXES_INFER;
    if (message->reduce_case != GRED__JOB__REDUCE_AXES)
        return;
    job->axis_count = (int32_t)message->axes->n_axes;
    for (int i = 0; i < job->axis_count && i < GRED_MAX_RANK; i++)
        job->axes[i] = message->axes->axes[i];
}

/* ---- Jobs ---- */

void gred_job_encode(struct gred_encoded_job *encoded, const gred_job *job)
{
    gred__job__init(&encoded->job);
    encoded->job.op = (Gred__Operator)job->op;
    encode_axes(encoded, job);
    encode_options(encoded, job);
    encoded->job.operands = encoded->operand_list;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);
        Gred__Operand *operand = &encoded->operands[slot];

        if (!tensor)
            continue;
        gred__operand__init(operand);
        operand->role = (Gred__Role)gred_job_role(job, slot)->role;
        gred_tensor_encode(operand->tensor = &encoded->tensors[slot], tensor);
        encoded->operand_list[encoded->job.n_operands++] = operand;
    }
}

static gred_status decode_operand(struct gred_decoded_job *decoded, const Gred__Operand *operand,
                                  struct gred_error *error)
{
    const gred_role_info *role = gred_role_describe((gred_role)operand->role);
    int slot;

    if (!role)
        return gred_fail(error, GRED_ERR_UNSUPPORTED, "an operand has the unknown role number %d",
                         (int)operand->role);
    GRED_TRY(gred_role_slot(decoded->job.op, role, &slot, error));
    if (decoded->sources[slot] || !operand->tensor)
        return gred_invalid(error, "%s %s", role->label,
                            operand->tensor ? "is given twice" : "has no tensor");
    decoded->sources[slot] = operand->tensor;
    gred_job_set_tensor(&decoded->job, slot, &decoded->tensors[slot]);
    return gred_tensor_decode(&decoded->tensors[slot], operand->tensor, role->label, error);
}

gred_status gred_job_decode(struct gred_decoded_job *decoded, const Gred__Job *message,
                            struct gred_error *error)
{
    gred_job *job = &decoded->job;

    *job = gred_job_of((gred_op)message->op, NULL, NULL);
    memset(decoded->sources, 0, sizeof decoded->sources);
    GRED_TRY(gred_op_check(job->op, error));
    decode_axes(job, message);
    GRED_TRY(decode_options(job, message, error));
    for (size_t i = 0; i < message->n_operands; i++)
        GRED_TRY(decode_operand(decoded, message->operands[i], error));

    if (job->out && (message->out_dtype || message->keepdims))
        return gred_invalid(error, "out_dtype and keepdims are for a job that names no output");
    if (!job->out)
        GRED_TRY(gred_default_output(job, (gred_dtype)message->out_dtype, message->keepdims,
                                     &decoded->tensors[GRED_OUT], error));
    job->out = &decoded->tensors[GRED_OUT];
    return GRED_OK;
}
