"""What the benchmark's rows ask of device memory, counted by the simulator at their full size."""

import re
from collections import defaultdict
from typing import NamedTuple

import pytest

from gpu.plans import AS_LISTED, GROWN, passes

pytestmark = pytest.mark.plain_build

X, Y, WHERE, *_, OUT, INDICES = SLOTS = range(10)  # the allocations of each launch; see sample.h
SECTOR = 32

# An H100's.
MULTIPROCESSORS, THREADS_EACH, CACHE_BYTES = 132, 1024, 50 << 20
ON_CHIP_BYTES = 128 << 10  # half of one multiprocessor's registers
CACHED_ROW_BYTES = 1 << 20  # a longer softmax row counts as read twice


class Traffic(NamedTuple):
    bytes: int = 0
    wide: int = 0
    requests: int = 0
    sectors: int = 0


@pytest.fixture(scope="module", params=[AS_LISTED, GROWN], ids=["listed", "grown"])
def size(request):
    return request.param


@pytest.fixture(scope="module")
def sampled(size, tmp_path_factory):
    """Each pass over an input, with the traffic of its first blocks by direction and slot."""
    log = tmp_path_factory.mktemp("traffic") / "log"
    env = {"GPUSIM_TRAFFIC": "1", "GPUSIM_LOG": str(log), "GPUSIM_MEMORY": str(1 << 40)}
    ran = [one for one in passes(size, "--sample", env=env) if one.sampled]
    counted = [defaultdict(Traffic) for _ in ran]
    for line in re.findall(r"^(?:loads|stores) .*", log.read_text(), re.M):
        allocation, *numbers = map(int, re.findall(r"=(\d+)", line))
        launch, slot = divmod(allocation - 1, len(SLOTS))
        counted[launch][line.split()[0], slot] = Traffic(*numbers)
    assert len({one.row for one in ran}) == 32
    return list(zip(ran, counted, strict=True))


def streams(one, traffic):
    """The operands that have an element at each position."""
    outputs = [("stores", OUT)] if one.maps_elements else []
    return [traffic[key] for key in [("loads", X), ("loads", Y)][: one.inputs] + outputs]


def bytes_of_inputs(one, traffic):
    return sum(traffic["loads", slot].bytes for slot in [X, Y][: one.inputs])


def test_accesses_coalesce(sampled):
    for one, traffic in sampled:
        useful = sum(stream.bytes for stream in streams(one, traffic))
        touched = sum(stream.sectors for stream in streams(one, traffic)) * SECTOR
        loaded = bytes_of_inputs(one, traffic)
        reads = loaded / (one.sampled * one.size * one.inputs)
        print(
            f"{one.row:22}{one.kind:10}{one.strategy:15}{useful / touched:5.0%} {reads:.2f} reads"
        )
        # 128 bytes that begin anywhere touch five sectors.
        assert useful / touched >= (0.98 if one.moves_packets else 0.79), one


def test_aligned_data_moves_16_bytes_at_a_time(sampled):
    for one, traffic in sampled:
        for stream in streams(one, traffic) if one.moves_packets else []:
            assert stream.wide == stream.bytes > 0, one


# The most requests and sectors that a mask or weights may cost, for each one of the input.
SIDE_SHARES = {
    "masked-pool": (1 / 8, 1 / 128),  # a thread loads eight bytes at once, for all its four rows
    "masked-rows": (1, 1 / 4),
    "weighted-rows": (1, 1),
    "weighted-columns": (1 / 4, 1 / 16),
    "weighted-maps": (1, 1 / 8),
    "softmax-causal": (1, 1 / 4),
}


def test_masks_and_weights_are_loaded_in_packets_and_what_repeats_only_once(sampled):
    shares = {}
    for one, traffic in sampled:
        x, side = traffic["loads", X], traffic["loads", Y if one.weighs else WHERE]
        if side.bytes:
            shares[one.row] = side.requests / x.requests, side.sectors / x.sectors
    assert shares.keys() == SIDE_SHARES.keys()
    for row, (requests, sectors) in SIDE_SHARES.items():
        assert shares[row][0] <= requests and shares[row][1] <= sectors, (row, shares)


def test_results_and_partial_results_add_little(sampled):
    for one, traffic in sampled:
        if not one.maps_elements:
            written = traffic["stores", OUT].sectors + traffic["stores", INDICES].sectors
            needed = traffic["stores", OUT].bytes + traffic["stores", INDICES].bytes
            assert written * SECTOR - needed <= 0.05 * traffic["loads", X].bytes, one


def test_each_input_is_read_once_where_a_row_fits_on_chip(sampled):
    reads = defaultdict(float)
    for one, traffic in sampled:
        loaded = bytes_of_inputs(one, traffic)
        reads[one.row] += loaded / (one.sampled * one.size * one.inputs)
        if one.maps_elements:
            assert traffic["stores", OUT].bytes == one.sampled * one.size, one

    for one in {one.row: one for one, _ in sampled}.values():
        row_bytes = one.length * one.size * one.inputs
        if not one.maps_elements or row_bytes <= ON_CHIP_BYTES:
            assert reads[one.row] == 1, one
        elif row_bytes <= CACHED_ROW_BYTES:
            # The same block comes back to part of its row, while the cache can still have it.
            assert one.strategy == "long-rows", one
            assert 0 < (reads[one.row] - 1) * row_bytes * MULTIPROCESSORS <= 0.55 * CACHE_BYTES, one
        else:
            assert reads[one.row] == 2, one


def test_there_are_blocks_for_every_multiprocessor(size):
    for one in passes(size):
        if one.kind != "merge":
            assert one.blocks >= MULTIPROCESSORS, one
            assert one.blocks * one["BLOCK"] >= MULTIPROCESSORS * THREADS_EACH, one
