"""What the benchmark's rows ask of device memory, counted by the simulator at their full size."""

import re
from collections import defaultdict
from typing import NamedTuple

import pytest

from gpu.plans import AS_LISTED, GROWN, passes

pytestmark = pytest.mark.plain_build

X, Y, PER_ROW, OUT, INDICES = SLOTS = range(5)  # the allocations of each launch; see sample.h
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
    assert len({one.row for one in ran}) == 26
    return list(zip(ran, counted, strict=True))


def streams(one, traffic):
    """The operands that have an element at each position."""
    outputs = [("stores", OUT)] if one.maps_elements else []
    return [traffic[key] for key in [("loads", X), ("loads", Y)][: one.inputs] + outputs]


def test_accesses_coalesce(sampled):
    for one, traffic in sampled:
        useful = sum(stream.bytes for stream in streams(one, traffic))
        touched = sum(stream.sectors for stream in streams(one, traffic)) * SECTOR
        loaded = traffic["loads", X].bytes + traffic["loads", Y].bytes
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


def test_results_and_partial_results_add_little(sampled):
    for one, traffic in sampled:
        if not one.maps_elements:
            written = traffic["stores", OUT].sectors + traffic["stores", INDICES].sectors
            needed = traffic["stores", OUT].bytes + traffic["stores", INDICES].bytes
            assert written * SECTOR - needed <= 0.05 * traffic["loads", X].bytes, one


def test_each_input_is_read_once_where_a_row_fits_on_chip(sampled):
    reads = defaultdict(float)
    for one, traffic in sampled:
        loaded = traffic["loads", X].bytes + traffic["loads", Y].bytes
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
