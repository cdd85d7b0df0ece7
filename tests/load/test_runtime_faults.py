"""Each call into the GPU runtime fails in turn: no answer is wrong, nothing hangs or leaks."""

import os
import re
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import ALARMS, ROOT, Daemon
from service.wire import (
    MIB,
    PATIENCE_SECONDS,
    SHARE,
    STATUS,
    Client,
    array_of,
    copy,
    eventually,
    inline,
    job,
    memfd,
    pb,
    view,
)

VALUES = np.arange(1, 7, dtype="f4")
SETTINGS = {"gpu_streams": 1, "gpu_piece_bytes": MIB, "gpu_pinned_bytes": "4G", "threads": 1}
PREFIXES = {"hip64": "hip", "cuda": "cu"}
EXCUSES = {pb.DEVICE, pb.NO_DEVICE, pb.NO_MEMORY, pb.COMPILE}

# If one of these fails, what it should have freed is the runtime's to keep.
RELEASES = re.compile("Free|Destroy|Unload|Release|Unregister")
COMPILER_CALLS = re.compile("(hip|nv)rtc(?!Version)")


class Refused(Exception):
    """A request failed, for a reason that a broken GPU explains."""


def ask(client, request, file=None):
    route = client.send(request, file)
    if not client.stream.peek(1):
        raise ConnectionResetError
    reply = client.wait(route)
    if reply.status != pb.OK:
        assert reply.status in EXCUSES and reply.message, reply
        raise Refused(reply.message)
    return reply


def read(client, handle):
    return np.frombuffer(ask(client, copy((handle, 0), None, VALUES.nbytes)).data, "f4").tolist()


def write(client, handle):
    ask(client, copy(VALUES.tobytes(), (handle, 0), VALUES.nbytes))


def sum_inline_data(client):
    assert array_of(ask(client, job(pb.SUM, inline(VALUES)))) == 21


def add_into_a_shared_buffer(client):
    with memfd(4) as file:
        file.write(np.float32(100).tobytes())
        total = view(ask(client, SHARE, file).buffer)
        ask(client, job(pb.SUM, inline(VALUES), total, beta=1))
        assert os.pread(file.fileno(), 4, 0) == np.float32(121).tobytes()


def merge_through_a_workspace(client):
    x = inline(np.ones(9000, "f4"))
    assert array_of(ask(client, job(pb.SUM, x))) == 9000


def chain_on_resident_buffers(client):
    first, second = (ask(client, pb.Request(allocate=VALUES.nbytes)).buffer for _ in range(2))
    write(client, first)
    ask(client, copy((first, 0), (second, 0), 16))
    ask(client, job(pb.SUM, view(first, 6), view(second, offset=16)))
    assert read(client, second) == [1, 2, 3, 4, 21, 0]


def reuse_a_shared_buffer(client):
    with memfd(MIB) as file:
        os.pwrite(file.fileno(), VALUES.tobytes(), 0)
        shared = ask(client, SHARE, file).buffer
    for _ in range(3):
        resident = ask(client, pb.Request(allocate=MIB)).buffer  # the third, after the pinning
        ask(client, copy((shared, 0), (resident, 0), MIB))
    assert read(client, resident) == VALUES.tolist()
    ask(client, pb.Request(release=shared))


def export_a_buffer(client):
    reply = ask(client, pb.Request(allocate_exportable=VALUES.nbytes))
    assert len(reply.ipc_handle) == 64 and read(client, reply.buffer) == [0] * 6
    ask(client, pb.Request(release=reply.buffer))


def unload_the_kernels(client):
    ask(client, pb.Request(clear_kernels=pb.Empty()))
    sum_inline_data(client)


STORIES = [
    sum_inline_data,
    add_into_a_shared_buffer,
    merge_through_a_workspace,
    chain_on_resident_buffers,
    reuse_a_shared_buffer,
    export_a_buffer,
    unload_the_kernels,
]


def holds_nothing(observer):
    counters = {figure.name: figure.value for figure in ask(observer, STATUS).daemon.counters}
    held = [counters[f"your_{name}"] for name in ("connections", "buffers", "resident_bytes")]
    return held == [1, 0, 0]


def tell_stories(daemon):
    """Returns the complaints, of which the last may be that the daemon has gone."""
    complaints = []
    try:
        with Client(daemon) as observer:
            with Client(daemon) as client:
                for story in STORIES:
                    try:
                        story(client)
                    except Refused as refusal:
                        complaints.append(str(refusal))
            eventually(lambda: holds_nothing(observer))
    except (ConnectionError, Refused) as end:
        complaints.append(repr(end))
        daemon.process.wait(PATIENCE_SECONDS)
    return complaints


def run_scenario(simulator, fault="", **settings):
    """From start to exit. Returns the exit code, the log, the complaints and the calls made."""
    daemon = Daemon(simulator=simulator, **SETTINGS | settings)
    calls = daemon.folder / "calls"
    env = daemon.env | {"GPUSIM_FAULT": fault, "GPUSIM_LOG": str(calls)}
    with open(daemon.folder / "log", "w") as log:
        daemon.process = process = subprocess.Popen(daemon.command, env=env, stderr=log)
    try:
        eventually(lambda: "ready on" in daemon.log or process.poll() is not None)
        complaints = tell_stories(daemon) if process.poll() is None else ["it did not start"]
        process.terminate()
        code = process.wait(PATIENCE_SECONDS)
        made = Counter(re.findall(r"^call (\w+)$", calls.read_text(), re.MULTILINE))
        return code, daemon.log, complaints, made
    except Exception as failure:
        failure.add_note(f"with GPUSIM_FAULT={fault}:\n{daemon.log}")
        raise
    finally:
        process.kill()
        shutil.rmtree(daemon.folder)


def calls_of_the_scenario(simulator, **settings):
    code, log, complaints, calls = run_scenario(simulator, **settings)
    assert (code, complaints) == (os.EX_OK, []) and not ALARMS.search(log), log

    table = (ROOT / "server/devices/gpu/runtime.h").read_text()
    bound = set(re.findall(rf'"({PREFIXES[simulator]}[A-Z]\w+)"', table))
    assert bound and bound <= set(calls), "the scenario leaves out some of the runtime"
    # Each compile is a process of its own, in which the simulator counts from 1.
    return {name: 1 if COMPILER_CALLS.match(name) else count for name, count in calls.items()}


def check_fault(simulator, function, nth, action="fail", **settings):
    fault = f"{function}:{nth}:{action}"
    code, log, complaints, calls = run_scenario(simulator, fault, **settings)
    leaks = log.count("gpusim: leak")
    story = f"{fault}: exit code {code}, {complaints}\n{log}"
    if calls[function] < nth:
        # The self-check's jobs fall into batches by chance, so its number of calls varies.
        assert (settings.get("gpu_self_check"), code, complaints) == ("yes", os.EX_OK, []), story
    assert code in (os.EX_OK, os.EX_UNAVAILABLE, os.EX_SOFTWARE), story
    assert len(ALARMS.findall(log)) == leaks <= bool(RELEASES.search(function)), story
    return code


@pytest.mark.parametrize("simulator", PREFIXES)
def test_the_last_call_of_each_function_fails(simulator):
    for function, count in calls_of_the_scenario(simulator).items():
        check_fault(simulator, function, count)


def check_every_call(simulator, action, at_once, **settings):
    calls = calls_of_the_scenario(simulator, **settings)
    faults = [(name, nth + 1) for name, count in calls.items() for nth in range(count)]
    with ThreadPoolExecutor(at_once) as pool:
        codes = pool.map(lambda fault: check_fault(simulator, *fault, action, **settings), faults)
        print(f"{len(faults)} calls of {len(calls)} functions; exit codes: {Counter(codes)}")


@pytest.mark.slow
@pytest.mark.parametrize("self_check", ["no", "yes"])
@pytest.mark.parametrize("simulator", PREFIXES)
def test_every_call_fails(simulator, self_check):
    check_every_call(simulator, "fail", 2, gpu_self_check=self_check)


@pytest.mark.slow
@pytest.mark.parametrize("simulator", PREFIXES)
def test_every_call_hangs(simulator):
    calls_of_the_scenario(simulator)  # The simulator then has the kernels, and compiles at once.
    check_every_call(simulator, "hang", 8, gpu_hang_seconds=2, compile_seconds=2, drain_seconds=1)
