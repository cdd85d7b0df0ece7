"""Many processes that each send one 4 KiB sum after another, from host data to a host result.

A member prints `ready`, waits for a line, works for its time, prints how many jobs it did, and
keeps its memory until its input ends. `crowd.py DEVICE MILLISECONDS` is such a member on PyTorch.
"""

import subprocess
import sys
import time
from contextlib import ExitStack


def run_crowd(command, members, milliseconds, free_memory):
    """Returns the jobs per second of them all, and free_memory() before they end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        crowd = [
            stack.enter_context(subprocess.Popen([*command, str(milliseconds)], **pipes))
            for _ in range(members)
        ]
        if any(member.stdout.readline() != "ready\n" for member in crowd):
            sys.exit(f"{command} did not start")
        for member in crowd:
            print(file=member.stdin, flush=True)
        jobs = sum(int(member.stdout.readline()) for member in crowd)
        return jobs * 1000 / milliseconds, free_memory()


def pytorch_member(device, milliseconds):
    import torch

    torch.set_num_threads(1)
    x = torch.ones(1024, pin_memory=device == "cuda")

    def run_job():
        if x.to(device, non_blocking=True).sum().item() != len(x):
            sys.exit("a small sum is wrong")

    run_job()
    print("ready", flush=True)
    if sys.stdin.readline():
        jobs, end = 0, time.monotonic() + int(milliseconds) / 1000
        while time.monotonic() < end:
            run_job()
            jobs += 1
        print(jobs, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    pytorch_member(*sys.argv[1:])
