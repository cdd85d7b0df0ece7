"""topk with a mask, with a temperature for each row, and of the smallest, against sorting."""

import numpy as np
import pytest

from service.wire import Client, array_of, assert_refused, inline, job, ones, pb

SHAPES = [(3, 5), (70, 33), (40, 300), (2, 9000), (4200, 5), (1, 70000)]


def topk(client, x, axis, k, **fields):
    shape = (k, x.shape[1]) if axis == 0 else (x.shape[0], k)
    indices = pb.Tensor(dtype=pb.I64, shape=shape)
    reply = client.ask(job(pb.TOPK, inline(x), indices=indices, axes=[axis], k=k, **fields))
    outputs = {one.role: n for n, one in enumerate(reply.outputs)}
    assert len(outputs) == 2, reply.message
    return [np.moveaxis(array_of(reply, outputs[role]), axis, 1) for role in (pb.OUT, pb.INDICES)]


def sorted_indices(row, chosen, k, smallest):
    def place(i):
        value = row[i].item()
        if np.isnan(value):
            return (1 if smallest else -1, 0)
        return (0, value if smallest else -value)

    return (sorted(np.flatnonzero(chosen), key=place) + [-1] * k)[:k]


def random_case(seed, dtypes):
    random = np.random.default_rng(seed)
    shape, axis = SHAPES[seed % len(SHAPES)], int(random.random() < 0.6)
    x = random.normal(0, random.choice([2, 40]), shape).astype(random.choice(dtypes))
    mask_shape = [extent if random.random() < 0.8 else 1 for extent in shape]
    mask = random.random(mask_shape) < random.choice([0.001, 0.5, 0.95])
    return random, x, mask, axis, min(shape[axis], random.choice([1, 4, 50]))


@pytest.mark.parametrize("smallest", [False, True])
def test_values_are_those_of_sorting_the_chosen(daemon, smallest):
    with Client(daemon) as client:
        for seed in range(48):
            random, x, mask, axis, k = random_case(seed, ["f2", "f4", "f8", "i4", "i8"])
            is_float = x.dtype.kind == "f"
            ends = (
                [np.nan, np.inf, -np.inf, -0.0]
                if is_float
                else np.iinfo(x.dtype).min + np.arange(3)
            )
            x.flat[random.integers(0, x.size, 6)] = random.choice(ends, 6)
            where = inline(mask.view("u1"), dtype=pb.BOOL)
            values, indices = topk(client, x, axis, k, where=where, smallest=smallest)

            rows, chosen = (np.moveaxis(np.broadcast_to(a, x.shape), axis, 1) for a in (x, mask))
            rows, chosen = rows[:80], chosen[:80]
            wanted = np.array(
                [sorted_indices(*pair, k, smallest) for pair in zip(rows, chosen, strict=True)]
            )
            filler = np.array(np.nan if is_float else 0, x.dtype)
            np.testing.assert_array_equal(indices[:80], wanted, f"seed {seed}")
            np.testing.assert_array_equal(
                values[:80], np.where(wanted < 0, filler, np.take_along_axis(rows, wanted, 1))
            )


@pytest.mark.parametrize("smallest", [False, True])
@pytest.mark.parametrize(
    ("scores", "op"), [(pb.PROBABILITIES, pb.SOFTMAX), (pb.LOG_PROBABILITIES, pb.LOG_SOFTMAX)]
)
def test_scores_have_the_bits_of_the_row_operator(daemon, scores, op, smallest):
    with Client(daemon) as client:
        for seed in range(24):
            random, x, mask, axis, k = random_case(seed, ["f4", "f8"])
            operands = {"where": inline(mask.view("u1"), dtype=pb.BOOL)}
            if random.random() < 0.5:
                operands["temperatures"] = inline(random.choice([0.7, 9, 30, 0], x.shape[1 - axis]))
            values, indices = topk(client, x, axis, k, scores=scores, smallest=smallest, **operands)

            whole = np.moveaxis(client.run(op, inline(x), axes=[axis], **operands), axis, 1)
            wanted = np.where(indices < 0, np.nan, np.take_along_axis(whole, indices, 1))
            np.testing.assert_array_equal(values, wanted, f"seed {seed}")
            plain = topk(client, x, axis, k, where=operands["where"], smallest=smallest)
            np.testing.assert_array_equal(indices, plain[1])


def test_the_smallest_probabilities_of_a_huge_row_are_refused(daemon):
    with Client(daemon) as client:
        request = job(pb.TOPK, ones((1 << 26) + 1), k=1, scores=pb.PROBABILITIES, smallest=True)
        assert_refused(client.ask(request), pb.LIMIT, "rows of up to 67108864 elements")
