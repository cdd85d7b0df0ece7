/*
 * What PTX's arithmetic does. arithmetic.py says which instruction calls which function.
 *
 * Every register is a u64. An instruction reads only the low bits that its type has, and extends
 * its result to 64 bits as that type says, so that a register of any width holds the right value.
 */
typedef unsigned char u8, b8;
typedef unsigned short u16, b16;
typedef unsigned u32, b32;
typedef unsigned long long u64, b64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))

template <class T> constexpr u32 width = 8 * sizeof(T);
template <class T> constexpr bool is_signed = (T)-1 < 0;
template <class T> constexpr bool is_float = (T)0.5 != 0;

template <class T> INLINE T as(u64 bits)
{
    if constexpr (!is_float<T>)
        return (T)bits;
    else if constexpr (width<T> == 32)
        return __builtin_bit_cast(f32, (u32)bits);
    else
        return __builtin_bit_cast(f64, bits);
}

/* NVIDIA's f32 instructions make one NaN, whatever the sign and payload of their operands. Those
 * for f64 keep a payload, as the host's do. */
template <class T> INLINE u64 result(T value)
{
    if constexpr (!is_float<T>)
        return (u64)value;
    else if constexpr (width<T> == 32)
        return value != value ? 0x7fffffff : __builtin_bit_cast(u32, value);
    else
        return __builtin_bit_cast(u64, value);
}

/* Defines an instruction by an expression in a, b and c, which are its operands read as T. */
#define DEFINE(name, Result, expression)                                    \
    template <class T> static u64 name(u64 one, u64 two = 0, u64 three = 0) \
    {                                                                       \
        T a = as<T>(one), b = as<T>(two), c = as<T>(three);                 \
                                                                            \
        return result<Result>(expression);                                  \
    }

/* ---- Moves, which change no bit even of a NaN ---- */

template <class T> static u64 move(u64 bits)
{
    return bits << (64 - width<T>) >> (64 - width<T>);
}

template <class T> static u64 select(u64 a, u64 b, u64 which)
{
    return move<T>(which ? a : b);
}

/* ---- Predicates, which hold 0 or 1 ---- */

#define predicate_mov(a) ((a) != 0)
#define predicate_not(a) (!(a))
#define predicate_and(a, b) ((a) && (b))
#define predicate_or(a, b) ((a) || (b))
#define predicate_xor(a, b) (!(a) != !(b))

/* Each is false of a NaN. */
DEFINE(compare_eq, u8, a == b)
DEFINE(compare_ne, u8, (a < b) || (a > b))
DEFINE(compare_lt, u8, a < b)
DEFINE(compare_le, u8, a <= b)
DEFINE(compare_gt, u8, a > b)
DEFINE(compare_ge, u8, a >= b)
DEFINE(compare_num, u8, a == a && b == b)
DEFINE(compare_nan, u8, a != a || b != b)

template <auto compare, class T> static u64 unordered_or(u64 a, u64 b)
{
    return compare_nan<T>(a, b) || compare(a, b, 0);
}

/* ---- Bits. A count is a u32 whatever T is, and one past the width shifts everything out. ---- */

DEFINE(bit_not, T, ~a)
DEFINE(bit_and, T, a &b)
DEFINE(bit_or, T, a | b)
DEFINE(bit_xor, T, a ^ b)
DEFINE(bit_shl, T, (u32)two < width<T> ? (u64)a << (u32)two : 0)
DEFINE(bit_shr, T, (s128)a >> ((u32)two < width<T> ? (u32)two : width<T>))
DEFINE(bit_clz, u32, a ? __builtin_clzll(a) - (64 - width<T>) : width<T>)

template <class T> static u64 bit_popc(u64 a)
{
    u64 count = 0;

    for (u32 bit = 0; bit < width<T>; bit++)
        count += a >> bit & 1;
    return count;
}

template <class T> static u64 bit_brev(u64 a)
{
    u64 reversed = 0;

    for (u32 bit = 0; bit < width<T>; bit++)
        reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
}

static u64 funnel_shift_l(u32 low, u32 high, u32 count)
{
    return ((u64)high << 32 | low) << count % 32 >> 32;
}

static u64 funnel_shift_r(u32 low, u32 high, u32 count)
{
    return (u32)(((u64)high << 32 | low) >> count % 32);
}

/* A signed field is extended with its last bit, or with that of `from` if it runs past it. */
template <class T> static u64 extract_field(u64 from, u8 first, u8 length)
{
    u64 field = 0, bit = 0;

    for (u32 i = 0; i < width<T>; i++) {
        bool inside = i < length && first + i < width<T>;

        if (inside)
            bit = from >> (first + i) & 1;
        else if (i < length)
            bit = from >> (width<T> - 1) & 1;
        field |= (inside || is_signed<T> ? bit : 0) << i;
    }
    return result<T>(field);
}

template <class T> static u64 insert_field(u64 field, u64 into, u8 first, u8 length)
{
    u64 ones = length < 64 ? (1ull << length) - 1 : ~0ull;

    return result<T>(first < width<T> ? (into & ~(ones << first)) | (field & ones) << first : into);
}

/* Each digit of `choice` picks one of eight bytes; its top bit asks for that byte's sign alone. */
static u64 permute_bytes(u32 low, u32 high, u32 choice)
{
    u32 bytes = 0;

    for (int i = 0; i < 4; i++, choice >>= 4) {
        s8 byte = ((u64)high << 32 | low) >> 8 * (choice & 7);

        bytes |= (u32)(u8)(choice & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return bytes;
}

/* ---- Integers, which wrap. PTX leaves the result of dividing by zero open. ---- */

DEFINE(integer_add, T, one + two)
DEFINE(integer_sub, T, one - two)
DEFINE(integer_neg, T, -one)
DEFINE(integer_abs, T, a < 0 ? -one : one)
DEFINE(integer_min, T, a < b ? a : b)
DEFINE(integer_max, T, a > b ? a : b)
DEFINE(integer_div, T, b == 0 ? ~0ull : is_signed<T> && b == (T)-1 ? -one : a / b)
DEFINE(integer_rem, T, b == 0 ? ~0ull : is_signed<T> && b == (T)-1 ? 0 : a % b)

/* With a third operand these are `mad`. */
DEFINE(multiply_lo, T, one *two + three)
DEFINE(multiply_hi, T, (u64)((unsigned __int128)a *(unsigned __int128)b >> width<T>)+three)
DEFINE(multiply_wide, u64, (u64)a *(u64)b + three)

/* ---- Floating point, rounded to nearest even ---- */

#define LIBM(name, ...) \
    (width<T> == 32 ? (T)__builtin_##name##f(__VA_ARGS__) : (T)__builtin_##name(__VA_ARGS__))

DEFINE(float_add, T, a + b)
DEFINE(float_sub, T, a - b)
DEFINE(float_mul, T, a *b)
DEFINE(float_div, T, a / b)
DEFINE(float_rcp, T, 1 / a)
DEFINE(float_neg, T, -a)
DEFINE(float_abs, T, LIBM(fabs, a))
DEFINE(float_fma, T, LIBM(fma, a, b, c))
DEFINE(float_sqrt, T, LIBM(sqrt, a))
DEFINE(round_rni, T, LIBM(rint, a))
DEFINE(round_rzi, T, LIBM(trunc, a))

/* These pass over one NaN, and -0 is less than +0. */
DEFINE(float_min, T, a != a || b < a || (b == a && __builtin_signbit(b)) ? b : a)
DEFINE(float_max, T, a != a || b > a || (b == a && __builtin_signbit(a)) ? b : a)

template <class T> static u64 float_copysign(u64 sign, u64 size)
{
    u64 top = 1ull << (width<T> - 1);

    return (sign & top) | (size & (top - 1));
}

/* ---- Conversions ---- */

template <class To, class From> static u64 convert(u64 bits)
{
    return result<To>((To)as<From>(bits));
}

/* Out of range it saturates. A NaN gives 0, or the top bit alone where either type has 64 bits. */
template <auto round, class To, class From> static u64 to_integer(u64 bits)
{
    f64 value = as<From>(round(bits, 0, 0));
    u64 top = 1ull << (width<To> - 1);
    f64 least = is_signed<To> ? -(f64)top : 0, past_most = least + 2.0 * top;

    if (value != value)
        return result<To>(width<From> == 64 || width<To> == 64 ? top : 0);
    if (value >= past_most)
        return result<To>(is_signed<To> ? top - 1 : ~0ull);
    return result<To>((To)(value < least ? least : value));
}

/* Both go by an f16's value, and share no trick with the conversions that they are to check. */
static u64 f32_from_f16(u16 half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    f32 size = exponent == 0   ? fraction * 0x1p-24f
               : exponent < 31 ? (1024 + fraction) * 0x1p-25f * (1 << exponent)
               : fraction == 0 ? __builtin_inff()
                               : __builtin_nanf("");

    return result<f32>(half >> 15 ? -size : size);
}

static u64 f16_from_f32(u32 bits)
{
    f64 units = __builtin_fabs(as<f32>(bits)) * 0x1p24; /* of the least subnormal f16 */
    u32 sign = bits >> 31 << 15, exponent = 0;

    if (units != units)
        return 0x7fff;
    for (; units >= 2048 && exponent < 30; exponent++)
        units /= 2;
    return sign | (exponent < 30 ? 1024 * exponent + (u32)__builtin_rint(units) : 0x7c00);
}
