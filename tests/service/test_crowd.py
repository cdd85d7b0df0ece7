"""Many clients at once, half of whom vanish in mid-flight. Most telling under a sanitizer."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    MIB,
    Client,
    array_of,
    copy,
    eventually,
    inline,
    job,
    ones,
    pb,
    succeeded,
    view,
)


def visit(daemon, chance):
    """Adds up a random chain in a buffer, among other work, on whichever devices will take it."""
    with Client(daemon) as client:
        shared = chance.random() < 0.5
        handle = client.share(4).handle if shared else client.allocate(4)
        total, requests = 0, []
        for _ in range(chance.randint(1, 20)):
            step = chance.randrange(100)
            total += step
            device = chance.choice([pb.AUTO, pb.CPU]) if shared else pb.AUTO
            x = inline(np.float32([step, 1, -1]))
            follows = chance.random() < 0.3
            requests.append(job(pb.SUM, x, view(handle), beta=1, device=device, follows=follows))
            requests += chance.sample(
                [
                    job(pb.SUM, ones(chance.randrange(MIB // 4)), device=pb.CPU),
                    job(chance.choice([pb.MAX, pb.PROD]), x),
                    pb.Request(allocate=chance.randrange(100000)),
                    copy((handle, 0), None, 4),
                ],
                chance.randint(0, 2),
            )
        requests += [job(pb.SUM, view(handle, 3, strides=[0])), pb.Request(release=handle)]
        routes = client.send_together(requests)
        if chance.random() < 0.5:
            client.wait(chance.choice(routes))
        else:
            replies = [succeeded(client.wait(route)) for route in routes]
            assert array_of(replies[-2]) == 3 * total


@pytest.mark.parametrize("simulator", [None, "hip64"], ids=["cpu", "gpu"])
def test_those_who_stay_get_their_answers_and_nothing_is_left(simulator):
    def holdings():
        return {name: n for name, n in client.counters().items() if name.startswith("your_")}

    settings = {"threads": 3, "cpu_slice_elements": 8192, "cache_kernels": 1}
    with (
        Daemon(simulator=simulator, **settings) as daemon,
        Client(daemon) as client,
        ThreadPoolExecutor(6) as crowd,
    ):
        before = holdings()
        list(crowd.map(lambda seed: visit(daemon, random.Random(seed)), range(80)))
        eventually(lambda: holdings() == before)
