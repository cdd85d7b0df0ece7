"""A crowd of processes, rogues among them: every answer is right, and nothing is left behind."""

import os
import random
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest

from harness import BIN, Daemon
from load import footprint
from load.rogues import USERS, misbehave
from service.wire import PATIENCE_SECONDS, Client

SEED = int(os.environ.get("GRED_SOAK_SEED", "1"))
GAUGES = ("connections", "buffers", "published")

# Small slices make large jobs of small ones. The simulator compiles each kind of job for a second.
SHORT = {
    "cpu": (
        {"threads": 3, "cpu_slice_elements": "16K"},
        {"clients": 64, "jobs": 6400, "random": 126, "large": 1 << 18},
    ),
    "gpu": (
        {"simulator": "hip64", "threads": 2, "gpu_slice_elements": "8K", "gpu_streams": 3},
        {"clients": 16, "jobs": 1000, "random": 0, "large": 1 << 18},
    ),
}


def holdings(daemon, observers):
    """All that a client can make the daemon hold. The pool's spare blocks belong to nobody."""
    gauges = {
        (number, name): value
        for number, observer in enumerate(observers)
        for name, value in observer.counters().items()
        if name in GAUGES
        or name.startswith("your_")
        or (name.endswith("_bytes") and not name.startswith(("gpu_", "cache_")))
    }
    return gauges, footprint.descriptors(daemon), footprint.shared_mappings(daemon)


def run_crowd(daemon, seconds, seed, **options):
    def goes_on():
        with suppress(subprocess.TimeoutExpired):
            crowd.wait(0.05)
        assert time.monotonic() < deadline, "the soak has not ended"
        return crowd.returncode is None

    # Or the rogues' kernels would be compiled after all of the crowd's.
    misbehave(daemon, random.Random(seed), lambda: False)

    flags = [f"--{name}={value}" for name, value in (options | {"seed": seed}).items()]
    deadline = time.monotonic() + seconds
    command = [BIN / "soak", *flags, daemon.socket]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as crowd:
        try:
            crowd.stdout.readline()  # Until then, jobs have the daemon to themselves.
            misdeeds = misbehave(daemon, random.Random(seed), goes_on)
        finally:
            crowd.kill()
        assert crowd.returncode == 0, "a client failed, and said why on standard error"
        return {name: int(count) for name, count in map(str.split, crowd.stdout)} | misdeeds


def soak(daemon, seconds, seed=SEED, **options):
    with ExitStack() as stack:
        observers = [stack.enter_context(Client(daemon, user)) for user in {None, *USERS}]
        before = holdings(daemon, observers)
        done = run_crowd(daemon, seconds, seed, **options)

        # Work for clients that have gone stops at its next slice.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while holdings(daemon, observers) != before and time.monotonic() < deadline:
            time.sleep(0.02)
        assert holdings(daemon, observers) == before
    print(", ".join(f"{name} {count}" for name, count in done.items()))
    assert done["compared"] >= options["jobs"]
    return done


def never_done(done):
    """Leaves out what depends on timing."""
    return {name for name, count in done.items() if not count} - {"cancelled", "past_deadline"}


@pytest.mark.parametrize("device", SHORT)
def test_short_soak(device):
    settings, options = SHORT[device]
    with Daemon(**settings) as daemon:
        done = soak(daemon, 600, **options)
    assert never_done(done) == ({"on_gpu"} if device == "cpu" else set())


def test_the_soak_notices_a_flipped_bit():
    with Daemon(simulator="hip64", env={"GPUSIM_CORRUPT": "1"}) as daemon:
        Client(daemon, USERS[0]).close()  # This opens the socket to the made-up users.
        flags = ["--clients=1", "--jobs=20", "--random=0", "--large=64", "--searches=0"]
        done = subprocess.run(
            [BIN / "soak", *flags, daemon.socket], capture_output=True, text=True, timeout=600
        )
    assert done.returncode and "the bits differ" in done.stderr, done.stderr


@pytest.mark.slow
def test_a_million_jobs():
    def memory():
        return {
            "heap bytes in use": footprint.heap_in_use(daemon),
            "private KiB": footprint.private_kib(daemon),
            "mappings": footprint.mapping_count(daemon),
            "descriptors": footprint.descriptors(daemon).total(),
        }

    with Daemon(env=footprint.HEAP_PROBE) as daemon:
        time.sleep(0.5)
        print("at the start:", memory())
        soak(daemon, 600, SEED + 1, clients=64, jobs=20000)
        time.sleep(0.5)
        print("warm:", warm := memory())
        done = soak(daemon, 3600, clients=64, jobs=1_000_000)
        time.sleep(0.5)
        print("at the end:", end := memory())
    assert [name for name, count in done.items() if not count] == ["on_gpu"]
    assert end["heap bytes in use"] <= warm["heap bytes in use"]


@pytest.mark.slow
@pytest.mark.parametrize("simulator", ["hip32", "cuda"])
def test_longer_soak_on_the_simulator(simulator):
    settings, options = SHORT["gpu"]
    with Daemon(**settings | {"simulator": simulator}) as daemon:
        done = soak(daemon, 3600, **options | {"clients": 64, "jobs": 10000, "random": 21})
    assert not never_done(done)
