"""What /proc says of a running daemon."""

import os
import re
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness import BUILD
from service.wire import eventually

# Without its per-thread caches, malloc counts as in use only what has not been freed.
HEAP_PROBE = {
    "LD_PRELOAD": str(BUILD / "lib/libheap_probe.so"),
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
}


def folder_of(daemon):
    return Path(f"/proc/{daemon.process.pid}")


def descriptors(daemon):
    targets = Counter()
    for link in (folder_of(daemon) / "fd").iterdir():
        with suppress(FileNotFoundError):
            targets[os.readlink(link)] += 1
    return targets


def shared_mappings(daemon):
    """A private mapping is a library, a stack or part of the heap."""
    lines = (folder_of(daemon) / "maps").read_text().splitlines()
    return [line for line in lines if line.split()[1].endswith("s")]


def mapping_count(daemon):
    return len((folder_of(daemon) / "maps").read_text().splitlines())


def private_kib(daemon):
    return int(re.search(r"Anonymous: +(\d+)", (folder_of(daemon) / "smaps_rollup").read_text())[1])


def heap_in_use(daemon):
    """In bytes, of an idle daemon that was started with HEAP_PROBE."""

    def answers():
        return re.findall(r"^heap in use: (\d+)\n", daemon.log, re.MULTILINE)

    asked = len(answers())
    daemon.process.send_signal(signal.SIGUSR2)
    eventually(lambda: len(answers()) > asked)
    return int(answers()[-1])


def switches(daemon):
    """How often each thread has left a core, or None unless all are asleep."""
    threads = [path.read_text() for path in folder_of(daemon).glob("task/*/status")]
    if all("State:\tS" in status for status in threads):
        return [re.findall(r"ctxt_switches:\t(\d+)", status) for status in threads]
    return None
