"""Background threads that neither Ctrl-C nor the interpreter's exit can catch half started.

Python 3.11.2 crashes if a new thread first runs after the interpreter has been finalised. So the
exit waits for those that are starting, and from then on only the main thread may start another.
"""

import _thread
import atexit
import os
import threading
import time
from collections.abc import Callable

_PATIENCE_SECONDS = 1.0

_starting: set[object] = set()
_exiting = threading.Lock()


def start_thread(work: Callable[[], object]) -> None:
    def run() -> None:
        _starting.discard(run)
        work()

    thread = threading.Thread(target=run, name="gpureduce", daemon=True)
    try:
        _starting.add(run)
        if _exiting.locked() and threading.get_ident() != threading.main_thread().ident:
            _starting.discard(run)
        else:
            # Thread.start() waits on a Condition, so it is called where no signal handler runs.
            _thread.start_new_thread(thread.start, ())
    except BaseException:
        _starting.discard(run)
        raise


def _await_starts() -> None:
    _exiting.acquire(blocking=False)
    until = time.monotonic() + _PATIENCE_SECONDS
    while _starting and time.monotonic() < until:
        time.sleep(0.001)


os.register_at_fork(after_in_child=_starting.clear)
atexit.register(_await_starts)
