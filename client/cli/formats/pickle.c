/* Python's pickletools module describes the instructions. */
#include "client/cli/formats/pickle.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/formats/tensor_file.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"

#define MOST_VALUES 4000000 /* counting each further reference to one as well */
#define LAST_PROTOCOL 5
#define STOP '.'
#define MARKED (-1) /* as a number of values: all since the last mark */

static struct pickled none;

/* A pickle cannot make more values than it has bytes, so these arrays need not grow. */
struct machine {
    struct pickle *pickle;
    const char *start, *at, *end;
    struct pickled **stack; /* NULL is a mark */
    struct pickled **memo;
    size_t room, depth, memo_count, spent;

    /* The instruction in hand, its argument, and the values that it has taken off the stack. */
    const struct instruction *instruction;
    const char *argument;
    size_t length;
    struct pickled **taken;
    size_t taken_count;
};

enum argument_form {
    FIXED,   /* `width` bytes */
    COUNTED, /* a length of `width` bytes, and then as many */
    LINE
};

struct instruction {
    int (*run)(struct machine *machine);
    enum pickle_kind kind;
    int takes;
    enum argument_form form;
    unsigned width;
};

static int damaged(const struct machine *machine, const char *why)
{
    return fail(EX_DATAERR, "its pickle is damaged before byte %td: %s",
                machine->at - machine->start, why);
}

/* ---- Arguments ---- */

static int take_bytes(struct machine *machine, uint64_t length)
{
    if (length > (uint64_t)(machine->end - machine->at))
        return fail(EX_DATAERR, "its pickle is cut off after %td bytes",
                    machine->end - machine->start);
    machine->argument = machine->at;
    machine->length = length;
    machine->at += length;
    return 0;
}

static int take_line(struct machine *machine)
{
    const char *newline = memchr(machine->at, '\n', (size_t)(machine->end - machine->at));

    TRY(take_bytes(machine, (uint64_t)((newline ? newline : machine->end) - machine->at) + 1));
    machine->length--;
    return 0;
}

static uint64_t little_endian(const struct machine *machine)
{
    uint64_t number = 0;

    memcpy(&number, machine->argument, MIN(machine->length, sizeof number));
    return number;
}

static int take_argument(struct machine *machine)
{
    if (machine->instruction->form == LINE)
        return take_line(machine);
    TRY(take_bytes(machine, machine->instruction->width));
    return machine->instruction->form == COUNTED ? take_bytes(machine, little_endian(machine)) : 0;
}

/* Binary numbers of one or two bytes have no sign, unless they come with a length. */
static bool argument_is_integer(const struct machine *machine, int64_t *number)
{
    size_t length = machine->length;

    if (machine->instruction->form == LINE) {
        char digits[24] = "", *end;

        memcpy(digits, machine->argument, MIN(length, sizeof digits - 1));
        errno = 0;
        *number = strtoll(digits, &end, 10);
        return !errno && end > digits && (size_t)(end - digits) + (*end == 'L') == length;
    }

    uint64_t bits = little_endian(machine);
    bool has_sign = machine->instruction->form == COUNTED || length > 2;

    if (has_sign && length && length < sizeof bits && bits >> (8 * length - 1))
        bits |= UINT64_MAX << 8 * length;
    *number = (int64_t)bits;
    return length <= sizeof bits;
}

/* ---- Values and the stack ---- */

static int spend(struct machine *machine)
{
    if (++machine->spent <= MOST_VALUES)
        return 0;
    return fail(EX_DATAERR, "its pickle has more than %d values, which is the limit", MOST_VALUES);
}

static int make(struct machine *machine, enum pickle_kind kind, struct pickled **made)
{
    TRY(spend(machine));
    *made = &machine->pickle->values[machine->pickle->count++];
    (*made)->kind = kind;
    return 0;
}

static int add_items(struct pickled *value, struct pickled *const *items, size_t count)
{
    TRY(array_grow(&value->items, &value->capacity, value->count + count,
                   sizeof(struct pickled *)));
    for (size_t i = 0; i < count; i++)
        value->items[value->count++] = items[i];
    return 0;
}

static int push_new(struct machine *machine, enum pickle_kind kind, struct pickled *const *items,
                    size_t count)
{
    struct pickled *value;

    TRY(make(machine, kind, &value));
    TRY(add_items(value, items, count));
    machine->stack[machine->depth++] = value;
    return 0;
}

static int push_again(struct machine *machine, struct pickled *value)
{
    TRY(spend(machine));
    machine->stack[machine->depth++] = value;
    return 0;
}

static int peek(const struct machine *machine, struct pickled **top)
{
    *top = machine->depth ? machine->stack[machine->depth - 1] : NULL;
    return *top ? 0 : damaged(machine, "an instruction lacks a value");
}

static int take_values(struct machine *machine, int wanted)
{
    size_t count = 0;

    while (count != (size_t)wanted && count < machine->depth &&
           machine->stack[machine->depth - 1 - count])
        count++;
    if (wanted == MARKED ? count == machine->depth : count != (size_t)wanted)
        return damaged(machine, "an instruction lacks a value or a mark");
    machine->taken = machine->stack + machine->depth - count;
    machine->taken_count = count;
    machine->depth -= count + (wanted == MARKED);
    if (machine->instruction->kind == PICKLE_DICT && count % 2)
        return damaged(machine, "a key lacks its value");
    return 0;
}

/* ---- Instructions ---- */

static int ignore(struct machine *machine)
{
    (void)machine;
    return 0;
}

static int check_protocol(struct machine *machine)
{
    if (little_endian(machine) <= LAST_PROTOCOL)
        return 0;
    return fail(EX_DATAERR, "its pickle has protocol %d; 0 to %d are known",
                (int)little_endian(machine), LAST_PROTOCOL);
}

static int mark(struct machine *machine)
{
    return push_again(machine, NULL);
}

/* Protocol 0 drops a mark this way too. */
static int drop(struct machine *machine)
{
    if (!machine->depth)
        return damaged(machine, "an instruction lacks a value");
    machine->depth--;
    return 0;
}

static int repeat(struct machine *machine)
{
    struct pickled *top;

    TRY(peek(machine, &top));
    return push_again(machine, top);
}

static int gather(struct machine *machine)
{
    return push_new(machine, machine->instruction->kind, machine->taken, machine->taken_count);
}

static int push_number(struct machine *machine, int64_t number)
{
    TRY(push_new(machine, PICKLE_INTEGER, NULL, 0));
    machine->stack[machine->depth - 1]->integer = number;
    return 0;
}

static int push_true(struct machine *machine)
{
    return push_number(machine, 1);
}

static int push_integer(struct machine *machine)
{
    int64_t number;

    return argument_is_integer(machine, &number) ? push_number(machine, number) : gather(machine);
}

static int make_text(struct machine *machine, struct pickled **text)
{
    TRY(make(machine, PICKLE_TEXT, text));
    (*text)->text = machine->argument;
    (*text)->count = machine->length;
    return 0;
}

static int push_text(struct machine *machine)
{
    return make_text(machine, &machine->stack[machine->depth++]);
}

static char *put_utf8(char *to, uint32_t point)
{
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    *to++ = (char)(more ? (0xff80 >> more) | point >> 6 * more : point);
    while (more--)
        *to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return to;
}

/* Protocol 0 writes Latin-1, with \uXXXX and \UXXXXXXXX for the other characters. */
static int push_escaped_text(struct machine *machine)
{
    const char *from = machine->argument, *end = from + machine->length;

    TRY(push_text(machine));

    struct pickled *text = machine->stack[machine->depth - 1];
    char *to = malloc(text->capacity = 2 * machine->length + 1);

    if (!(text->text = to))
        return fail_no_memory();
    while (from < end) {
        uint32_t point = (unsigned char)*from++;
        int digits = point != '\\' || from == end ? 0 : *from == 'u' ? 4 : *from == 'U' ? 8 : 0;

        if (digits && end - from > digits) {
            point = (uint32_t)strtoul(phrase_of("%.*s", digits, from + 1).text, NULL, 16);
            from += digits + 1;
        }
        to = put_utf8(to, point);
    }
    text->count = (size_t)(to - text->text);
    return 0;
}

/* Its items are lines of text: one for a persistent id, and two for a global. */
static int push_lines(struct machine *machine)
{
    bool is_id = machine->instruction->kind == PICKLE_PERSISTENT;
    struct pickled *lines[2];

    TRY(make_text(machine, &lines[0]));
    if (is_id)
        return push_new(machine, PICKLE_PERSISTENT, lines, 1);
    TRY(take_line(machine));
    TRY(make_text(machine, &lines[1]));
    return push_new(machine, PICKLE_GLOBAL, lines, 2);
}

static int record_call(struct machine *machine)
{
    struct pickled *parts[CALL_PARTS] = {machine->taken[0], machine->taken[1], &none, &none, &none};

    return push_new(machine, machine->instruction->kind, parts, CALL_PARTS);
}

/* Python 2's instances of old classes. What they take is kept, but is not told apart. */
static int record_instance(struct machine *machine)
{
    struct pickled *parts[CALL_PARTS] = {&none, NULL, &none, &none, &none};

    if (machine->instruction->form == LINE)
        TRY(take_line(machine));
    TRY(make(machine, PICKLE_TUPLE, &parts[ARGUMENTS]));
    TRY(add_items(parts[ARGUMENTS], machine->taken, machine->taken_count));
    return push_new(machine, PICKLE_CALL, parts, CALL_PARTS);
}

static int set_state(struct machine *machine)
{
    struct pickled *top;

    TRY(peek(machine, &top));
    if (!pickled_is_call(top))
        return damaged(machine, "it gives a state to what is no object");
    top->items[STATE] = machine->taken[0];
    return 0;
}

static int extend(struct machine *machine)
{
    enum pickle_kind kind = machine->instruction->kind;
    struct pickled *top;

    TRY(peek(machine, &top));
    if (pickled_is_call(top)) {
        struct pickled **part = &top->items[kind == PICKLE_DICT ? ASSIGNED : APPENDED];

        if (*part == &none)
            TRY(make(machine, kind, part));
        top = *part;
    }
    if (top->kind != kind)
        return damaged(machine, "it adds items to a value of another kind");
    return add_items(top, machine->taken, machine->taken_count);
}

/* MEMOIZE has no argument, and means the next number. */
static int find_in_memo(struct machine *machine, struct pickled ***entry)
{
    int64_t number = (int64_t)machine->memo_count;
    bool has_argument = machine->instruction->form == LINE || machine->instruction->width;

    if ((has_argument && !argument_is_integer(machine, &number)) ||
        (uint64_t)number >= machine->room)
        return damaged(machine, "the number of a value is out of range");
    *entry = &machine->memo[number];
    return 0;
}

static int remember(struct machine *machine)
{
    struct pickled **entry;

    TRY(find_in_memo(machine, &entry));
    machine->memo_count += !*entry;
    return peek(machine, entry);
}

static int recall(struct machine *machine)
{
    struct pickled **entry;

    TRY(find_in_memo(machine, &entry));
    return *entry ? push_again(machine, *entry)
                  : damaged(machine, "it refers to a value that it has not made");
}

static const struct instruction instructions[256] = {
    [0x80] = {check_protocol, .width = 1}, /* PROTO */
    [0x95] = {ignore, .width = 8},         /* FRAME */
    [0x98] = {ignore, .takes = 0},         /* READONLY_BUFFER */
    ['('] = {mark, .takes = 0},            /* MARK */
    ['0'] = {drop, .takes = 0},            /* POP */
    ['1'] = {ignore, .takes = MARKED},     /* POP_MARK */
    ['2'] = {repeat, .takes = 0},          /* DUP */

    ['p'] = {remember, .form = LINE}, /* PUT */
    ['q'] = {remember, .width = 1},   /* BINPUT */
    ['r'] = {remember, .width = 4},   /* LONG_BINPUT */
    [0x94] = {remember, .takes = 0},  /* MEMOIZE */
    ['g'] = {recall, .form = LINE},   /* GET */
    ['h'] = {recall, .width = 1},     /* BINGET */
    ['j'] = {recall, .width = 4},     /* LONG_BINGET */

    ['N'] = {gather, .takes = 0},   /* NONE */
    ['F'] = {gather, .form = LINE}, /* FLOAT */
    ['G'] = {gather, .width = 8},   /* BINFLOAT */
    [0x82] = {gather, .width = 1},  /* EXT1 */
    [0x83] = {gather, .width = 2},  /* EXT2 */
    [0x84] = {gather, .width = 4},  /* EXT4 */
    [0x97] = {gather, .takes = 0},  /* NEXT_BUFFER */

    [0x88] = {push_true, .takes = 0},                     /* NEWTRUE */
    [0x89] = {gather, PICKLE_INTEGER, .takes = 0},        /* NEWFALSE */
    ['I'] = {push_integer, .form = LINE},                 /* INT */
    ['L'] = {push_integer, .form = LINE},                 /* LONG */
    ['K'] = {push_integer, .width = 1},                   /* BININT1 */
    ['M'] = {push_integer, .width = 2},                   /* BININT2 */
    ['J'] = {push_integer, .width = 4},                   /* BININT */
    [0x8a] = {push_integer, .form = COUNTED, .width = 1}, /* LONG1 */
    [0x8b] = {push_integer, .form = COUNTED, .width = 4}, /* LONG4 */

    ['S'] = {push_text, .form = LINE},                 /* STRING, with its quotes */
    ['V'] = {push_escaped_text, .form = LINE},         /* UNICODE */
    ['U'] = {push_text, .form = COUNTED, .width = 1},  /* SHORT_BINSTRING */
    ['T'] = {push_text, .form = COUNTED, .width = 4},  /* BINSTRING */
    [0x8c] = {push_text, .form = COUNTED, .width = 1}, /* SHORT_BINUNICODE */
    ['X'] = {push_text, .form = COUNTED, .width = 4},  /* BINUNICODE */
    [0x8d] = {push_text, .form = COUNTED, .width = 8}, /* BINUNICODE8 */
    ['C'] = {push_text, .form = COUNTED, .width = 1},  /* SHORT_BINBYTES */
    ['B'] = {push_text, .form = COUNTED, .width = 4},  /* BINBYTES */
    [0x8e] = {push_text, .form = COUNTED, .width = 8}, /* BINBYTES8 */
    [0x96] = {push_text, .form = COUNTED, .width = 8}, /* BYTEARRAY8 */

    [')'] = {gather, PICKLE_TUPLE, .takes = 0},      /* EMPTY_TUPLE */
    [0x85] = {gather, PICKLE_TUPLE, .takes = 1},     /* TUPLE1 */
    [0x86] = {gather, PICKLE_TUPLE, .takes = 2},     /* TUPLE2 */
    [0x87] = {gather, PICKLE_TUPLE, .takes = 3},     /* TUPLE3 */
    ['t'] = {gather, PICKLE_TUPLE, .takes = MARKED}, /* TUPLE */
    [']'] = {gather, PICKLE_LIST, .takes = 0},       /* EMPTY_LIST */
    ['l'] = {gather, PICKLE_LIST, .takes = MARKED},  /* LIST */
    ['a'] = {extend, PICKLE_LIST, .takes = 1},       /* APPEND */
    ['e'] = {extend, PICKLE_LIST, .takes = MARKED},  /* APPENDS */
    ['}'] = {gather, PICKLE_DICT, .takes = 0},       /* EMPTY_DICT */
    ['d'] = {gather, PICKLE_DICT, .takes = MARKED},  /* DICT */
    ['s'] = {extend, PICKLE_DICT, .takes = 2},       /* SETITEM */
    ['u'] = {extend, PICKLE_DICT, .takes = MARKED},  /* SETITEMS */
    [0x8f] = {gather, PICKLE_SET, .takes = 0},       /* EMPTY_SET */
    [0x91] = {gather, PICKLE_SET, .takes = MARKED},  /* FROZENSET */
    [0x90] = {extend, PICKLE_SET, .takes = MARKED},  /* ADDITEMS */

    ['c'] = {push_lines, PICKLE_GLOBAL, .form = LINE},                     /* GLOBAL */
    [0x93] = {gather, PICKLE_GLOBAL, .takes = 2},                          /* STACK_GLOBAL */
    ['P'] = {push_lines, PICKLE_PERSISTENT, .form = LINE},                 /* PERSID */
    ['Q'] = {gather, PICKLE_PERSISTENT, .takes = 1},                       /* BINPERSID */
    ['R'] = {record_call, PICKLE_CALL, .takes = 2},                        /* REDUCE */
    [0x81] = {record_call, PICKLE_OBJECT, .takes = 2},                     /* NEWOBJ */
    [0x92] = {record_call, PICKLE_OBJECT, .takes = 3},                     /* NEWOBJ_EX */
    ['i'] = {record_instance, PICKLE_CALL, .takes = MARKED, .form = LINE}, /* INST */
    ['o'] = {record_instance, PICKLE_CALL, .takes = MARKED},               /* OBJ */
    ['b'] = {set_state, .takes = 1},                                       /* BUILD */
};

static int run(struct machine *machine)
{
    for (;;) {
        TRY(take_bytes(machine, 1));

        unsigned char code = (unsigned char)*machine->argument;

        if (code == STOP)
            return peek(machine, &machine->pickle->root);
        machine->instruction = &instructions[code];
        if (!machine->instruction->run)
            return damaged(machine, phrase_of("0x%02x is no instruction", code).text);
        TRY(take_argument(machine));
        TRY(take_values(machine, machine->instruction->takes));
        TRY(machine->instruction->run(machine));
    }
}

int pickle_read(struct pickle *pickle, const char *bytes, uint64_t size)
{
    struct machine machine = {pickle, bytes, bytes, bytes + size,
                              .room = MIN(size, MOST_VALUES) + 1};

    *pickle = (struct pickle){0};
    if (size > MAX_HEADER_BYTES)
        return fail(EX_DATAERR, "its pickle has %ju bytes; the limit is %d", (uintmax_t)size,
                    MAX_HEADER_BYTES);
    pickle->values = calloc(machine.room, sizeof *pickle->values);
    machine.stack = calloc(machine.room, sizeof(struct pickled *));
    machine.memo = calloc(machine.room, sizeof(struct pickled *));

    int code = pickle->values && machine.stack && machine.memo ? run(&machine) : fail_no_memory();

    free(machine.stack);
    free(machine.memo);
    return code;
}

void pickle_close(struct pickle *pickle)
{
    for (size_t i = 0; i < pickle->count; i++)
        if (pickle->values[i].capacity)
            free(pickle->values[i].items); /* or its text */
    free(pickle->values);
    *pickle = (struct pickle){0};
}

/* ---- Looking at values ---- */

struct pickled *pickled_item(const struct pickled *tuple, size_t index)
{
    return tuple->kind == PICKLE_TUPLE && index < tuple->count ? tuple->items[index] : &none;
}

bool pickled_is_text(const struct pickled *value, const char *text)
{
    return value->kind == PICKLE_TEXT && value->count == strlen(text) &&
           memcmp(value->text, text, value->count) == 0;
}

static void append_text(struct phrase *phrase, const struct pickled *value)
{
    size_t used = strlen(phrase->text);

    if (value->kind == PICKLE_TEXT)
        memcpy(phrase->text + used, value->text, MIN(value->count, sizeof phrase->text / 2 - 1));
}

struct phrase pickled_phrase(const struct pickled *value)
{
    struct phrase phrase = {""};

    if (pickled_is_call(value))
        value = value->items[CALLEE];
    if (value->kind == PICKLE_GLOBAL) {
        append_text(&phrase, value->items[0]);
        phrase.text[strlen(phrase.text)] = '.';
        value = value->items[1];
    }
    append_text(&phrase, value);
    return phrase;
}
