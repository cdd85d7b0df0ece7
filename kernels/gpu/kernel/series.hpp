/* What the kernels of quantiles and histograms share: single elements and results; see order.h. */
#include "kernels/gpu/groups.h"
#include "kernels/gpu/kernel/counting.hpp"
#include "kernels/gpu/kernel/lists.hpp"
#include "kernels/gpu/kernel/sides.hpp"
#include "kernels/gpu/order.h"
#include "kernels/math/order_keys.h"

#if defined(PASS_ORDER) || defined(PASS_TALLY)

enum { IS_GROUPED = OFFSETS_TYPE != 0 };

/* Consecutive positions of the thread's row; or with labels, consecutive members. */
struct series {
    int64_t first, length;
};

GRED_INLINE series series_of_chunk(const thread_context &self)
{
    int64_t first = self.chunk * self.work->chunk;

    return {first, saturate(self.positions - first, 0, self.work->chunk)};
}

GRED_INLINE series series_of_group(const thread_context &self, int64_t group)
{
    int64_t first = group_start(self, group);

    return {first, saturate(group_start(self, group + 1) - first, 0, self.inner.valid)};
}

/* The thread's number among those that share its row. */
GRED_INLINE int worker_in_row()
{
    return (int)(threadIdx.x % TEAM / COLUMNS);
}

/* COUNT elements that lie `step` apart in a series. All loads are issued before any is awaited. */
template <int COUNT> struct some_elements {
    typename bits_of_size<X_SIZE>::type bits[COUNT];
    uint8_t chosen[COUNT];

    METHOD void load(const thread_context &self, series from, int64_t first, int step)
    {
        int left = (int)saturate(self.has_rows ? from.length - first : 0, 0, COUNT * step);
        int64_t stride = opaque(self.inner.stride[GRED_X]);

        UNROLL
        for (int e = 0; e < COUNT; e++) {
            bits[e] = chosen[e] = 0;
            if (e * step >= left)
                continue;

            int64_t position = member_at(self, from.first + first + e * step);
            int64_t offset = ADDRESSING == GPU_FLAT ? position * stride
                                                    : locate<GRED_X>(self.work, position).offset;

            bits[e] = load_bits<X_SIZE>(self.row[GRED_X] + offset);
            chosen[e] =
                MASKED
                    ? load_bits<1>(self.row[GRED_WHERE] + side_offset<GRED_WHERE>(self, position))
                    : 1;
        }
    }

    METHOD integer key(int e) const
    {
        return key_of_element(X_TYPE, (integer)bits[e], REPLACES_NAN ? 0 : TOP_KEY);
    }

    METHOD bool is_nan(int e) const
    {
        return !is_integer_type(X_TYPE) && chosen[e] && key(e) == TOP_KEY;
    }
};

/* Raises counts by raise(number, amount). Sorted or constant data then needs few atomics. */
struct repeats {
    uint32_t number, count;

    template <class Raise> METHOD void finish(const Raise &raise)
    {
        if (count)
            raise(number, count);
        count = 0;
    }

    template <class Raise> METHOD void add(uint32_t next, const Raise &raise)
    {
        if (next != number)
            finish(raise);
        number = next;
        count++;
    }
};

/* Where one of the row's k results goes. */
GRED_INLINE uint64_t address_of_result(const thread_context &self, uint32_t number)
{
    const gred_work *work = self.work;
    const gred_dim *digit = work->dims + work->kept_rank + work->reduced_rank;
    uint64_t address = self.row[GRED_OUT];

    for (int d = 1; d < work->k_axis_rank; d++, digit++) {
        uint32_t rest = number / (uint32_t)digit->extent;

        address += (number - rest * (uint32_t)digit->extent) * digit->stride[GRED_OUT];
        number = rest;
    }
    return address + number * digit->stride[GRED_OUT];
}

/* A q, or an edge. */
GRED_INLINE double level_at(const thread_context &self, int number)
{
    return f64_of_bits(load_bits<8>(self.row[GRED_LEVELS] +
                                    number * gred_list_in(self.work, GRED_LEVELS)->stride));
}

#endif

#if defined(PASS_ORDER)

/* For a series of `count` ranked elements. Without any, the fraction is NaN. */
GRED_INLINE quantile_place place_in_series(params p, const thread_context &self, int number,
                                           int64_t count)
{
    if (!count)
        return {0, 0, f64_of_bits(F64_NAN)};
    return place_of_quantile(p->method, count,
                             self.work->dtype[GRED_LEVELS] ? tame_q(level_at(self, number)) : 0.5);
}

GRED_INLINE void write_quantile(params p, const thread_context &self, int64_t group, int number,
                                integer lower, integer upper, double fraction)
{
    typedef out_packet::element bits;

    uint64_t address = address_of_result(self, number) + group * self.work->group_stride;
    double value = quantile_between(X_TYPE, lower, upper, fraction);
    bool is_exact = X_TYPE == GRED_I64 && !SCALED && method_picks(p->method) && fraction == 0;

    if (SCALED)
        value = scale_result(p, value,
                             p->beta == 0 ? 0 : decode_f64(OUT_TYPE, load_bits<OUT_SIZE>(address)));
    *GRED_GLOBAL(bits, address) = (bits)(is_exact ? encode_i64(OUT_TYPE, lower, false)
                                                  : encode_f64(OUT_TYPE, value, p->truncate));
}

#endif
