"""The way of a kernel from the compiler through both caches, on the simulated GPU."""

import os
from pathlib import Path

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    STATUS,
    Client,
    array_of,
    assert_refused,
    eventually,
    inline,
    job,
    ones,
    pb,
    succeeded,
)

# Each takes one kernel of its own.
SUM, MAX, PROD = (job(op, inline(np.float32([2, 3, 4]))) for op in (pb.SUM, pb.MAX, pb.PROD))
ANSWERS = {pb.SUM: 9, pb.MAX: 4, pb.PROD: 24}


def on_gpu(cache, fault="", simulator="hip64", **settings):
    env = {"GPUSIM_FAULT": fault, "GPUSIM_LOG": str(cache.parent / "calls")}
    return Daemon(simulator=simulator, env=env, cache_dir=cache, **settings)


def check(client, *requests):
    """Runs jobs one by one; returns how many kernels were ever compiled, and read from disk."""
    for request in requests:
        reply = client.ask(request)
        assert (array_of(reply), reply.report.device) == (ANSWERS[request.job.op], pb.GPU)
    counters = client.counters()
    return counters["kernels_compiled"], counters["kernels_from_disk"]


def start_and_check(cache, *requests, **settings):
    with on_gpu(cache, **settings) as daemon, Client(daemon) as client:
        return check(client, *requests)


def compilers_of(daemon):
    pid = daemon.process.pid
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.mark.parametrize(("simulator", "call"), [("hip64", "hiprtc"), ("cuda", "nvrtc")])
def test_a_second_start_compiles_nothing(cache, simulator, call):
    assert start_and_check(cache, SUM, MAX, SUM, simulator=simulator) == (2, 0)
    assert cache.stat().st_mode & 0o777 == 0o700
    assert start_and_check(cache, SUM, MAX, SUM, simulator=simulator) == (0, 2)
    assert (cache.parent / "calls").read_text().count(f"call {call}CompileProgram") == 2


def test_devices_do_not_take_each_others_kernels(cache):
    for simulator in "hip64", "cuda", "hip32":
        assert start_and_check(cache, SUM, simulator=simulator) == (1, 0)
    assert start_and_check(cache, SUM) == (0, 1)


def test_jobs_that_wait_for_one_kernel_share_its_compile(cache):
    with on_gpu(cache, compiles=1) as daemon, Client(daemon) as client:
        assert [array_of(reply) for reply in client.ask_together(*[SUM] * 20)] == [9] * 20
        assert check(client) == (1, 0)


def flip_a_bit(entry, at):
    content = bytearray(entry.read_bytes())
    content[at] ^= 1
    entry.write_bytes(content)


def replace_with(entry, make):
    entry.unlink()
    make(entry)


DAMAGE = {
    "emptied": lambda entry, _: entry.write_bytes(b""),
    "cut in its header": lambda entry, _: os.truncate(entry, 20),
    "cut by a byte": lambda entry, _: os.truncate(entry, entry.stat().st_size - 1),
    "lengthened": lambda entry, _: os.truncate(entry, 1 << 32),
    "a bit of its header": lambda entry, _: flip_a_bit(entry, 0),
    "a bit of its code": lambda entry, _: flip_a_bit(entry, entry.stat().st_size // 2),
    "swapped for another": lambda entry, other: entry.write_bytes(other.read_bytes()),
    "writable by others": lambda entry, _: entry.chmod(0o666),
    "a link": lambda entry, other: replace_with(entry, lambda path: path.symlink_to(other)),
    "a pipe": lambda entry, _: replace_with(entry, os.mkfifo),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_replaced(cache, damage):
    start_and_check(cache, SUM, MAX)
    damage(*cache.iterdir())
    assert start_and_check(cache, SUM, MAX) == (1, 1)
    assert start_and_check(cache, SUM, MAX) == (0, 2)


def test_a_read_only_cache_is_still_read(cache):
    start_and_check(cache, SUM)
    cache.chmod(0o500)
    daemon = on_gpu(cache)
    if os.geteuid() == 0:  # who could otherwise write there all the same
        without = ["--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        daemon.command = ["setpriv", *without, *daemon.command]
    with daemon, Client(daemon) as client:
        assert check(client, SUM, MAX, PROD) == (2, 1)
        assert daemon.log.count("cannot write to the kernel cache: Permission denied") == 1
    assert len(list(cache.iterdir())) == 1
    cache.chmod(0o700)


@pytest.mark.parametrize("mode", [0o770, 0o1707], ids=oct)
def test_a_cache_that_others_can_write_is_neither_read_nor_written(cache, mode):
    start_and_check(cache, SUM)
    cache.chmod(mode)
    with on_gpu(cache) as daemon, Client(daemon) as client:
        assert check(client, SUM, MAX) == (2, 0)
        assert "other users can write to it" in daemon.log
    assert len(list(cache.iterdir())) == 1


def test_a_file_where_the_cache_should_be(cache):
    cache.write_text("precious")
    assert start_and_check(cache, SUM) == (1, 0)
    assert cache.read_text() == "precious"


def test_cache_kernels_unloads_the_least_recently_used(cache):
    with on_gpu(cache, cache_kernels=2) as daemon, Client(daemon) as client:
        assert check(client, SUM, MAX, SUM, PROD, SUM) == (3, 0)
        assert check(client, MAX) == (3, 1)
        assert client.counters()["kernels_loaded"] == 2


def test_kernels_in_use_outlast_cache_kernels(cache):
    with on_gpu(cache, cache_kernels=1) as daemon, Client(daemon) as client:
        replies = client.ask_together(*[SUM, MAX, PROD] * 100)
        assert [array_of(reply) for reply in replies] == [9, 4, 24] * 100
        assert client.counters()["kernels_loaded"] == 1


def test_cache_bytes_removes_the_least_recently_used(cache):
    def size():
        return sum(entry.stat().st_size for entry in cache.glob("*.kernel"))

    start_and_check(cache.with_name("all"), SUM, MAX, PROD)
    limit = sum(entry.stat().st_size for entry in cache.with_name("all").iterdir()) - 1

    start_and_check(cache, SUM, MAX)
    (cache / "notes").write_bytes(bytes(limit))
    for entry in cache.iterdir():
        os.utime(entry, (0, 0))
    assert start_and_check(cache, SUM, PROD, cache_bytes=limit) == (1, 1)
    assert size() <= limit and (cache / "notes").exists()
    assert start_and_check(cache, SUM, PROD, cache_bytes=limit) == (0, 2)


def test_cache_bytes_of_zero_keeps_nothing(cache):
    assert start_and_check(cache, SUM, cache_bytes=0) == (1, 0)
    assert not cache.exists()


BAD_COMPILERS = {
    "crash": "the GPU compiler crashed: Aborted",
    "fail": "the GPU compiler failed: error",
    "hang": "the GPU compiler took longer than compile-seconds",
}


@pytest.mark.parametrize("action", BAD_COMPILERS)
def test_a_bad_compiler_fails_only_the_jobs_that_need_it(cache, action):
    start_and_check(cache, SUM)
    fault = f"hiprtcCompileProgram:*:{action}"
    seconds = 1 if action == "hang" else 60
    with on_gpu(cache, fault, compile_seconds=seconds) as daemon, Client(daemon) as client:
        follower = job(pb.SUM, ones(2), follows=True)
        first, second, skipped = client.ask_together(MAX, MAX, follower)
        assert_refused(first, pb.COMPILE, BAD_COMPILERS[action])
        assert (second.status, skipped.status) == (pb.COMPILE, pb.SKIPPED)
        assert check(client, SUM) == (0, 1)
        assert client.run(pb.MAX, ones(2), device=pb.CPU) == 1
        assert not compilers_of(daemon)
    assert start_and_check(cache, SUM, MAX) == (1, 1)


def test_code_that_does_not_load_is_not_kept_and_is_tried_again(cache):
    with on_gpu(cache, "hipModuleLoadData:1:fail") as daemon, Client(daemon) as client:
        assert_refused(client.ask(SUM), pb.COMPILE, "load_module")
        assert not list(cache.iterdir())
        assert check(client, SUM) == (2, 0)


@pytest.mark.parametrize("name", ["compiles", "compiles-per-user"])
def test_pending_compiles_are_limited_and_hold_up_nothing_else(cache, name):
    start_and_check(cache, SUM)
    daemon = on_gpu(cache, "hiprtcCompileProgram:*:hang", **{name: 1})
    with daemon, Client(daemon) as client:
        check(client, SUM)
        with Client(daemon) as stuck:
            stuck.send(MAX)
            succeeded(stuck.ask(STATUS))
            assert_refused(client.ask(PROD), pb.LIMIT, f"past the limit {name} of 1")
            check(client, SUM)
        eventually(lambda: client.counters()["your_connections"] == 1)
        client.send(PROD)
        check(client, SUM)
        assert not client.unclaimed


def test_a_stop_ends_a_hanging_compiler(cache):
    with on_gpu(cache, "hiprtcCompileProgram:*:hang", drain_seconds=0) as daemon:
        with Client(daemon) as client:
            client.send(SUM)
            eventually(lambda: compilers_of(daemon))
            (compiler,) = compilers_of(daemon)
            daemon.stop()
        assert not os.path.exists(f"/proc/{compiler}")
