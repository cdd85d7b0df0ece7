"""Memory that the daemon pays for: the default quotas, and shared pages that outlive a buffer."""

import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Daemon
from service.namespaces import unshare
from service.wire import (
    ALICE,
    BOB,
    MIB,
    SHARE,
    Client,
    assert_refused,
    copy,
    eventually,
    job,
    memfd,
    paused,
    pb,
    succeeded,
    view,
)

HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
TOTALS = ["shared-bytes", "resident-bytes", "queued-bytes"]
PAGE = 4096


def in_control_group(daemon, membership, files):
    """The daemon's mount namespace gets made-up files in place of the kernel's."""
    for name, text in files.items():
        (daemon.folder / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (daemon.folder / "groups" / name).write_text(f"{text}\n")
    (daemon.folder / "membership").write_text(membership)
    steps = [
        ["mount", "--bind", daemon.folder / "groups", "/sys/fs/cgroup"],
        ["sh", "-c", f"mount --bind {daemon.folder}/membership /proc/$PPID/cgroup"],
    ]
    daemon.command[:0] = unshare("--mount", prepare=steps)
    return daemon


GROUPS = {
    "v2": ("0::/a/b\n", {"a/memory.max": "max", "a/b/memory.max": 512 * MIB}),
    "v2-slice": ("0::/a/b\n", {"a/memory.max": 512 * MIB, "a/b/memory.max": 1024 * MIB}),
    "v2-container": ("0::/\n", {"memory.max": 512 * MIB}),
    "v1": ("5:cpu:/\n4:memory:/a\n0::/\n", {"memory/a/memory.limit_in_bytes": 512 * MIB}),
    "v1-container": ("4:memory:/docker/1f\n", {"memory/memory.limit_in_bytes": 512 * MIB}),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_default_quotas_fit_the_control_group(kind):
    with in_control_group(Daemon(), *GROUPS[kind]) as daemon, Client(daemon) as client:
        limits = client.limits()
    assert [limits[name] // MIB for name in TOTALS] == [256, 128, 64]
    assert [limits[f"{name}-per-user"] // MIB for name in TOTALS] == [192, 96, 48]


def test_default_quotas_fit_the_host_and_follow_a_reload():
    contained = in_control_group(Daemon(), "0::/\n", {"memory.max": 4 * HOST_BYTES})
    with contained as daemon, Client(daemon) as client:
        assert HOST_BYTES // 2 < sum(map(client.limits().get, TOTALS)) < HOST_BYTES
        assert client.limits()["queued-bytes"] == min(HOST_BYTES // 8, 2048 * MIB)
        assert client.limits()["queued-bytes-per-user"] == min(HOST_BYTES // 32 * 3, 512 * MIB)
        (daemon.folder / "groups/memory.max").write_text(f"{512 * MIB}\n")
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: client.limits()["shared-bytes"] == 256 * MIB)


def read_each_page(_client, handle, size):
    return job(pb.SUM, view(handle, size // PAGE, dtype=pb.U8, strides=[PAGE]))


def write_each_page(client, handle, size):
    return copy((client.allocate(size), 0), (handle, 0), size)


def allocated(file):
    return os.fstat(file.fileno()).st_blocks * 512


@pytest.mark.parametrize("touch", [read_each_page, write_each_page])
@pytest.mark.parametrize("limit", ["shared-bytes", "shared-bytes-per-user"])
def test_pages_that_the_daemon_made_count_while_they_live(touch, limit):
    size = 2 * MIB
    quotas = {"shared-bytes-per-user": 1024 * MIB} | {limit: 5 * MIB}
    with Daemon(**quotas) as daemon, ExitStack() as stack:
        files = [stack.enter_context(memfd(size)) for _ in range(3)]
        for file in files[:2]:
            with Client(daemon) as client:
                handle = succeeded(client.ask(SHARE, file)).buffer
                succeeded(client.ask(touch(client, handle, size)))
        client = stack.enter_context(Client(daemon))
        eventually(lambda: client.counters()["your_shared_bytes"] == 0)
        assert sum(map(allocated, files)) == 2 * size
        assert_refused(client.ask(SHARE, files[2]), pb.LIMIT, f"past the limit {limit} of")
        assert client.counters()["your_released_bytes"] == 2 * size

        # The same file counts once, and one that is gone not at all.
        succeeded(client.ask(SHARE, files[0]))
        files[1].close()
        eventually(lambda: client.counters()["your_released_bytes"] == 0)
        succeeded(client.ask(SHARE, files[2]))


def test_what_is_released_counts_only_if_it_was_used_and_only_for_its_user():
    with (
        Daemon(shared_bytes_per_user=MIB) as daemon,
        Client(daemon, ALICE) as alice,
        Client(daemon, BOB) as bob,
        memfd(MIB) as unused,
        memfd(MIB) as used,
    ):
        alice.release(succeeded(alice.ask(SHARE, unused)).buffer)
        handle = succeeded(alice.ask(SHARE, used)).buffer
        succeeded(alice.ask(read_each_page(alice, handle, MIB)))
        alice.release(handle)
        assert [one.counters()["your_released_bytes"] for one in (alice, bob)] == [MIB, 0]
        bob.share(MIB)


def test_a_client_that_closes_what_it_releases_can_use_its_whole_quota_again():
    """The daemon unmaps a large buffer on another thread, so the file outlives the request."""
    size = 16 * MIB
    with Daemon(shared_bytes_per_user=size) as daemon, Client(daemon) as client:
        for _ in range(10):
            with memfd(size) as file:
                handle = succeeded(client.ask(SHARE, file)).buffer
            succeeded(client.ask(read_each_page(client, handle, size)))
            client.send(pb.Request(release=handle))


@pytest.mark.slow
def test_more_files_end_at_once_than_the_kernel_keeps_news_of():
    count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 100
    with Daemon() as daemon, Client(daemon) as client:
        mappings = []
        for _ in range(count):
            shared = client.share(PAGE)
            mappings.append(shared.floats)
            use = job(pb.SUM, view(shared.handle))
            client.ask_together(use, pb.Request(release=shared.handle))
        assert client.counters()["your_released_bytes"] == count * PAGE
        with paused(daemon):
            mappings.clear()
        eventually(lambda: client.counters()["your_released_bytes"] == PAGE)
