"""Rounds of random calls from threads, event loops and forked children, beside a troubled daemon.

    python3 tests/python/stress.py FIRST_SEED ROUNDS

Each round is a process of its own, which leaves by the interpreter's usual exit. Meanwhile its
daemon is stopped, drained, killed and started again, and may be left in any of these states. A
round fails if it hangs, gets a wrong result or an unexpected exception, or has an array written
after it has given up on the job. The seed fixes what each thread does, but not their timing.
With an odd seed, some of the jobs run in the process itself.
"""

import asyncio
import concurrent.futures
import contextlib
import faulthandler
import logging
import os
import random
import select
import shutil
import signal
import sys
import threading
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from harness import ALARMS, BUILD, Daemon

sys.path.insert(0, str(BUILD / "python"))
import gpureduce as g

HANG_SECONDS = 60
ONES = np.ones(33 << 17)  # in windows, when it is taken whole


class Interrupt(BaseException):
    pass


EXPECTED = (
    ConnectionError,
    TimeoutError,
    g.DeadlineError,
    g.LostError,
    g.SkippedError,
    concurrent.futures.CancelledError,
)


def fail():
    traceback.print_exc()
    os._exit(1)


class Caller:
    """The calls of one thread."""

    def __init__(self, seed, shared, abandoned):
        self.random = random.Random(seed)
        self.shared = shared
        self.abandoned = abandoned

    def seconds(self):
        return self.random.choice([0.001, 0.01, 0.05])

    def device(self):
        return self.random.choice(["auto", "local"]) if g.local_threads() else "auto"

    def operand(self):
        """An input of ones, and their number."""
        x = self.random.choice(
            [ONES[:9], ONES[:8000], ONES[:50000], ONES[:400000], ONES, self.shared, self.shared]
        )
        if x is self.shared and self.random.random() < 0.5:
            x = np.broadcast_to(x, (1 << 28, x.size))
        return x, x.size

    @contextlib.contextmanager
    def output(self, expected):
        """If the job fails or is given up, nothing may write its output any more."""
        out = np.full((), -1.0)
        try:
            yield out
        except BaseException:
            out[...] = -2
            self.abandoned.append(out)
            raise
        assert out == expected, (out, expected)

    # ---- These end by themselves. ----

    def call(self):
        x, size = self.operand()
        with self.output(size) as out:
            g.sum(x, out=out, device=self.device(), deadline=self.seconds())

    def futures(self):
        operands = [self.operand() for _ in range(self.random.randrange(1, 6))]
        jobs = [
            g.sum.submit(x[:400000], deadline=self.seconds(), follows=self.random.random() < 0.2)
            for x, _ in operands
        ]
        jobs[0].add_done_callback(self.random.choice([sys.exit, id, lambda _: jobs[-1].cancel()]))
        for job, (x, _) in zip(jobs, operands, strict=True):
            assert job.result() == x[:400000].size

    def cancel(self):
        x, size = self.operand()
        with self.output(size) as out:
            job = g.sum.submit(x, out=out, device=self.device())
            try:
                job.exception(self.seconds())
            except TimeoutError:
                job.cancel()
            job.result()

    def event_loop(self):
        async def one(x, size, seconds):
            with contextlib.suppress(*EXPECTED), self.output(size) as out:
                await asyncio.wait_for(g.sum.submit(x, out=out, device=self.device()), seconds)

        async def several():
            await asyncio.gather(*(one(*self.operand(), self.seconds()) for _ in range(4)))

        asyncio.run(several())

    def fork(self):
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(HANG_SECONDS)
            self.attempt([self.call, self.futures])
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    # ---- These last as long as the daemon is silent, or for ever. ----

    def patient_call(self):
        x, size = self.operand()
        with self.output(size) as out:
            g.sum(x, out=out, device=self.device())

    def patient_future(self):
        assert g.sum.submit(ONES[:50000]).result() == 50000

    def resident(self):
        size = self.random.choice([9, 50000])
        tensor = g.resident(ONES[:size])
        assert g.sum(tensor) == tensor[::-1].numpy().sum() == size

    def new_region(self):
        assert g.sum(g.empty(100)) == 0

    def attempt(self, calls):
        try:
            self.random.choice(calls)()
        except EXPECTED:
            pass
        except Exception:
            fail()

    def work(self):
        calls = [self.call, self.futures, self.cancel, self.event_loop]
        # ASan's malloc hangs in a child that was forked while another thread held its lock.
        if "GRED_PYTHON_PRELOAD" not in os.environ:
            calls.append(self.fork)
        for _ in range(self.random.randrange(1, 5)):
            self.attempt(calls)

    def linger(self):
        while True:
            self.attempt([g.status, g.list_published, self.patient_future, self.resident])

    def be_interrupted(self):
        armed = False

        def interrupt(*_):
            nonlocal armed
            if armed:
                armed = False
                raise Interrupt

        calls = [self.patient_call, self.patient_future, self.resident, self.new_region, g.status]
        signal.signal(signal.SIGALRM, interrupt)
        for _ in range(self.random.randrange(1, 8)):
            with contextlib.suppress(Interrupt):
                signal.setitimer(signal.ITIMER_REAL, 10 ** self.random.uniform(-5, -2), 0.02)
                armed = True
                self.attempt(calls * 4 + [g.disconnect, g.connect])
                armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)


def play(seed, socket):
    os.environ["GPUREDUCE_SOCKET"] = socket
    g.set_local_threads(seed % 2 * 3)
    warnings.simplefilter("ignore", DeprecationWarning)  # of fork() beside threads
    logging.getLogger("gpureduce").disabled = True  # it tells of sys.exit() in callbacks
    faulthandler.register(signal.SIGUSR1)
    shared, abandoned = g.empty(1 << 10), []
    shared[:] = 1
    main, *others = (Caller(f"{seed} {number}", shared, abandoned) for number in range(5))
    workers = [threading.Thread(target=caller.work) for caller in others[:3]]
    for thread in *workers, threading.Thread(target=others[3].linger, daemon=True):
        thread.start()
    main.be_interrupted()
    for thread in workers:
        thread.join()
    with contextlib.suppress(*EXPECTED):
        assert g.sum.submit(ONES[:9], deadline=0.01).result() == 9
    assert all(out == -2 for out in abandoned)


def trouble(daemon, chance):
    """One thing that may happen to a daemon."""
    number = chance.choice([signal.SIGSTOP, signal.SIGCONT, signal.SIGTERM, signal.SIGKILL, None])
    if number:
        daemon.process.send_signal(number)
    else:
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()


def run_round(seed):
    chance = random.Random(seed)
    daemon = Daemon(threads=1).start()
    if (child := os.fork()) == 0:
        play(seed, daemon.socket)
        sys.exit()
    ending = os.pidfd_open(child)
    for _ in range(chance.randrange(5)):
        select.select([ending], [], [], chance.uniform(0, 0.1))
        trouble(daemon, chance)
    if not select.select([ending], [], [], HANG_SECONDS)[0]:
        os.kill(child, signal.SIGUSR1)
        time.sleep(1)
        os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(ending)
    daemon.process.kill()
    assert daemon.process.wait() in (0, -signal.SIGKILL, -signal.SIGTERM), daemon.log
    assert not ALARMS.search(daemon.log), daemon.log
    shutil.rmtree(daemon.folder)
    return code


if __name__ == "__main__":
    os.environ.pop("LD_PRELOAD", None)  # a sanitized daemon has a runtime of its own
    first, rounds = map(int, sys.argv[1:])
    for seed in range(first, first + rounds):
        if code := run_round(seed):
            sys.exit(f"the round with the seed {seed} has ended with {code}")
