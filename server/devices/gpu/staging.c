#include "server/devices/gpu/staging.h"

#include "lib/copy.h"
#include "lib/locate.h"
#include "lib/util.h"
#include "server/devices/gpu/broadcasts.h"

/* Long rows are padded to this many elements, so that each begins aligned for packets. */
#define ROW_GRANULE 16

/* A shorter run is not worth a transfer of its own. */
#define LEAST_RUN_BYTES (32 * GRED_KIB)

static struct distinct distinct_of(const struct piece *piece)
{
    struct distinct box;

    distinct_find(&box, piece->pass, piece->slot, piece->first_row, piece->rows,
                  piece->first_column, piece->columns);
    return box;
}

/* A slice that ends one long line and begins the next may have a box that is larger than itself.
 * The inputs of a search have a third dimension, and always go as boxes. */
static void shrink_broadcast(struct piece *piece)
{
    int64_t bytes = gred_round_up(distinct_of(piece).bytes, GPU_PIECE_ALIGNMENT);

    piece->is_distinct = bytes <= piece->bytes || piece->pass->kind == GRED_PASS_SEARCH;
    if (piece->is_distinct)
        piece->bytes = bytes;
}

struct piece piece_of(const struct gred_pass *pass, struct gred_slice slice, int slot)
{
    const struct gred_work *work = &pass->work;
    int64_t size = work->size[slot];
    struct piece piece = {.pass = pass,
                          .slot = slot,
                          .reach = gred_pass_reach(pass, slot),
                          .first_row = slice.first_row,
                          .rows = slice.rows,
                          .columns = 1};

    if (piece.reach == GRED_BY_POSITION) {
        piece.first_column = slice.first_chunk * work->chunk;
        piece.columns = gred_min(slice.chunks * work->chunk, work->positions - piece.first_column);
    } else if (piece.reach == GRED_BY_CHUNK) {
        piece.first_column = slice.first_chunk;
        piece.columns = slice.chunks;
    } else if (piece.reach == GRED_BY_RANK) {
        piece.columns = work->k;
    }

    bool padded = piece.reach == GRED_BY_POSITION && !pass->is_outer &&
                  gred_min(work->chunk, work->positions) > ROW_GRANULE;
    int64_t line = padded ? gred_round_up(piece.columns, ROW_GRANULE) : piece.columns;

    piece.row_pitch = pass->is_outer ? size : line * size;
    piece.column_pitch = pass->is_outer ? piece.rows * size : size;
    piece.bytes = gred_round_up(piece.rows * line * size, GPU_PIECE_ALIGNMENT);
    if (piece.bytes && (pass->kind == GRED_PASS_SEARCH || is_broadcast(pass, slot)))
        shrink_broadcast(&piece);
    return piece;
}

/* The dimensions of the work that number a piece's columns; none if those are chunks. */
struct column_dims {
    int first, rank;
};

static struct column_dims column_dims_of(const struct piece *piece)
{
    const struct gred_work *work = &piece->pass->work;

    if (piece->reach == GRED_BY_RANK)
        return (struct column_dims){work->kept_rank + work->reduced_rank, work->k_axis_rank};
    return (struct column_dims){work->kept_rank,
                                piece->reach == GRED_BY_POSITION ? work->reduced_rank : 0};
}

/* Columns of a row that lie at one stride. `count` is 0 if the first is filler. */
struct column_run {
    int64_t offset, count, stride;
};

/* The longest such run that begins `done` columns into the piece. */
static struct column_run column_run_at(const struct piece *piece, int64_t done)
{
    const struct gred_work *work = &piece->pass->work;
    struct column_dims columns = column_dims_of(piece);
    const struct gred_dim *inner = work->dims + columns.first;
    int64_t column = piece->first_column + done, left = piece->columns - done;

    if (!columns.rank)
        return (struct column_run){column * work->chunk_stride, left, work->chunk_stride};

    struct gred_place place = gred_locate(inner, columns.rank, column);

    return (struct column_run){place.offset[piece->slot], gred_min(place.run, left),
                               inner->stride[piece->slot]};
}

/* One side of a copy of rows x columns. */
struct plane {
    char *first;
    int64_t stride[2];
};

static void copy_plane(struct plane to, struct plane from, const int64_t count[2], int inner,
                       int64_t item)
{
    int outer = !inner;

    if (to.stride[outer] == count[inner] * to.stride[inner] &&
        from.stride[outer] == count[inner] * from.stride[inner]) {
        gred_copy_run(to.first, to.stride[inner], from.first, from.stride[inner],
                      count[0] * count[1], item);
        return;
    }
    for (int64_t i = 0; i < count[outer]; i++)
        gred_copy_run(to.first + i * to.stride[outer], to.stride[inner],
                      from.first + i * from.stride[outer], from.stride[inner], count[inner], item);
}

/* Moves `rows` rows that lie at one stride, a run of columns at a time. */
static void move_rows(const struct piece *piece, char *row, char *packed, int64_t rows, bool packs)
{
    const struct gred_work *work = &piece->pass->work;
    int slot = piece->slot;

    for (int64_t done = 0; done < piece->columns;) {
        struct column_run run = column_run_at(piece, done);

        if (run.count == 0) {
            int64_t span = work->dims[column_dims_of(piece).first].span;

            done += span - (piece->first_column + done) % span; /* filler lasts to the span's end */
            continue;
        }

        struct plane host = {row + run.offset, {work->dims[0].stride[slot], run.stride}};
        struct plane dense = {packed + done * piece->column_pitch,
                              {piece->row_pitch, piece->column_pitch}};

        copy_plane(packs ? dense : host, packs ? host : dense, (int64_t[]){rows, run.count},
                   !piece->pass->is_outer && run.count > 1, work->size[slot]);
        done += run.count;
    }
}

static void move(const struct piece *piece, char *origin, char *packed, bool packs)
{
    for (int64_t done = 0; done < piece->rows && piece->columns;) {
        struct gred_place place = gred_locate_row(&piece->pass->work, piece->first_row + done);
        int64_t rows = gred_min(place.run, piece->rows - done);

        move_rows(piece, origin + place.offset[piece->slot], packed + done * piece->row_pitch, rows,
                  packs);
        done += rows;
    }
}

void piece_pack(const struct piece *piece, char *origin, char *packed)
{
    if (piece->is_distinct) {
        struct distinct box = distinct_of(piece);

        distinct_pack(&box, origin, packed, piece->pass->work.size[piece->slot]);
        return;
    }
    move(piece, origin, packed, true);
}

void piece_unpack(const struct piece *piece, char *origin, char *packed)
{
    move(piece, origin, packed, false);
}

bool piece_lies_in_runs(struct piece *piece, char *origin, struct runs *runs)
{
    const struct gred_work *work = &piece->pass->work;
    int slot = piece->slot;
    int64_t size = work->size[slot];
    struct gred_place row = gred_locate_row(work, piece->first_row);
    struct column_run run = column_run_at(piece, 0);

    if (piece->is_distinct || row.run < piece->rows || run.count < piece->columns)
        return false;

    /* By row, then by column. */
    int64_t count[2] = {piece->rows, piece->columns},
            stride[2] = {work->dims[0].stride[slot], run.stride};
    int line = !piece->pass->is_outer;

    *runs = (struct runs){origin + row.offset[slot] + run.offset, count[!line], count[line] * size,
                          stride[!line]};
    if (runs->pitch == runs->bytes || runs->count == 1)
        *runs = (struct runs){runs->first, 1, runs->count * runs->bytes, 0};
    if ((count[line] > 1 && stride[line] != size) || runs->bytes < LEAST_RUN_BYTES)
        return false;
    if (!piece->pass->is_outer)
        piece->row_pitch = piece->columns * size;
    return true;
}

/* Strides under which flat number n lies at n * pitch. */
static void make_dense(struct gred_dim *dims, int rank, int slot, int64_t pitch)
{
    int64_t stride = 0;

    for (struct gred_dim *dim = dims; dim < dims + rank; dim++) {
        if (dim->span) {
            stride = pitch;
            pitch *= dim->span;
        }
        dim->stride[slot] = stride;
        stride *= dim->extent;
    }
}

void piece_redirect(const struct piece *piece, struct gpu_entry *entry, uint64_t address)
{
    struct gred_work *work = &entry->work;
    struct column_dims columns = column_dims_of(piece);

    if (piece->is_distinct) {
        struct distinct box = distinct_of(piece);

        distinct_redirect(&box, entry, piece->slot, address);
        return;
    }
    make_dense(work->dims, work->kept_rank, piece->slot, piece->row_pitch);
    make_dense(work->dims + columns.first, columns.rank, piece->slot, piece->column_pitch);
    if (piece->reach == GRED_BY_CHUNK)
        work->chunk_stride = piece->column_pitch;
    entry->address[piece->slot] = address - (uint64_t)(piece->first_row * piece->row_pitch +
                                                       piece->first_column * piece->column_pitch);
}
