"""The conformance suite on every device that this host can run or simulate."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance.suite import (
    CHOOSING,
    OTHER_CHOOSING,
    PAIRING,
    RANDOM_PAIRING,
    UNAVAILABLE,
    conformance,
    conforms,
)
from harness import Daemon
from python.support import cmake_setting

VARIANTS = (cmake_setting("GRED_CPU_VARIANTS") or "avx512;avx2;baseline").split(";")


def skip_unless_runnable(variant):
    probe = conformance("--direct", variant, "--group", "examples", "--case", 0)
    if probe.returncode == UNAVAILABLE:
        pytest.skip(f"this processor cannot run {variant}")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "flag",
    ["--without", pytest.param("--group", marks=pytest.mark.slow)],
    ids=["plain", "choosing"],
)
@pytest.mark.plain_build
def test_cpu_variant_through_the_daemon(variant, flag):
    """One variant meets the reference. The others have its bits if they give the golden hashes."""
    skip_unless_runnable(variant)
    flags = [flag, CHOOSING] + ([] if variant == VARIANTS[-1] else ["--hash-only"])
    with Daemon(cpu_variant=variant) as daemon:
        said = conforms("--socket", daemon.socket, "--device", "cpu", *flags)
    assert f"on {variant}\n" in said


@pytest.mark.parametrize("variant", VARIANTS)
def test_cpu_variant_chooses_elements_in_slices_of_every_size(variant):
    """The golden hashes are of results that met the reference, which takes four times as long."""
    skip_unless_runnable(variant)
    conforms("--direct", variant, "--group", CHOOSING, "--hash-only")


@pytest.mark.parametrize("variant", VARIANTS)
def test_cpu_variant_in_slices_of_every_size(variant):
    skip_unless_runnable(variant)
    conforms(
        "--direct", variant, "--group", "random,strategies,order,states,random-answers,tilings"
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_cpu_variant_pairs_and_searches_in_slices_of_every_size_and_order(variant):
    skip_unless_runnable(variant)
    conforms("--direct", variant, "--group", PAIRING, "--hash-only")


@pytest.mark.plain_build
def test_in_the_callers_process():
    conforms("--direct", "local", "--hash-only")


@pytest.mark.parametrize(
    ("threads", "slice_elements"),
    [pytest.param(1, 16, marks=pytest.mark.plain_build), (3, 1000), (16, 4096)],
)
def test_threads_slices_and_other_clients_change_no_bit(threads, slice_elements):
    with (
        Daemon(threads=threads, cpu_slice_elements=slice_elements) as daemon,
        ThreadPoolExecutor() as pool,
    ):
        clients = [
            pool.submit(conforms, "--socket", daemon.socket, "--size", "small") for _ in range(2)
        ]
        for client in clients:
            client.result()


@pytest.mark.parametrize(
    ("simulator", "flags"),
    [
        ("hip64", ["--without", f"{OTHER_CHOOSING},{RANDOM_PAIRING}"]),
        pytest.param(
            "hip64", ["--group", f"{OTHER_CHOOSING},{RANDOM_PAIRING}"], marks=pytest.mark.slow
        ),
        # The kernels differ between the vendors in one line, and take long to compile again.
        ("cuda", ["--group", "examples,strategies"]),
        pytest.param("cuda", [], marks=pytest.mark.slow),
    ],
    ids=["hip64", "hip64-choosing", "cuda", "cuda-in-full"],
)
@pytest.mark.plain_build
def test_simulated_gpu(simulator, flags):
    with Daemon(simulator=simulator) as daemon:
        conforms("--socket", daemon.socket, "--device", "gpu", "--size", "small", *flags)


@pytest.mark.plain_build
def test_simulated_gpu_that_takes_its_data_in_pieces():
    memory = {"GPUSIM_MEMORY": str(16 << 20)}
    with Daemon(
        simulator="hip32", gpu_piece_bytes="1M", gpu_slice_elements=4096, env=memory
    ) as daemon:
        small = ["--socket", daemon.socket, "--device", "gpu", "--size", "small"]
        conforms(*small, "--without", f"random-answers,answer-numeric,{CHOOSING},{RANDOM_PAIRING}")
        long_columns = conformance(*small, "--group", "strategies", "--case", 14).stdout
    assert int(re.search(r"1 jobs ran in (\d+) slices", long_columns)[1]) >= 8200 * 33 // 4096


@pytest.mark.slow
def test_simulated_gpu_that_chooses_elements_in_pieces():
    with Daemon(simulator="hip32", gpu_piece_bytes="1M", gpu_slice_elements=4096) as daemon:
        small = ["--socket", daemon.socket, "--device", "gpu", "--size", "small"]
        conforms(*small, "--group", f"{CHOOSING},{RANDOM_PAIRING}")


def test_cpu_of_a_daemon_that_has_a_gpu():
    with Daemon(simulator="hip64") as daemon:
        conforms("--socket", daemon.socket, "--device", "cpu", "--size", "small")


def test_a_device_that_is_not_there_fails_every_case(daemon):
    done = conformance("--socket", daemon.socket, "--device", "gpu", "--group", "examples")
    assert done.returncode == 1
    assert "FAILED --size normal --seed 1 --group examples --case 1\n" in done.stdout
    assert "\n0 passed, " in done.stdout


@pytest.mark.slow
def test_huge(daemon):
    conforms("--socket", daemon.socket, "--size", "huge", timeout=3600)
