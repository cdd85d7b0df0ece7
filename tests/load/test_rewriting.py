"""A client that rewrites its inputs while the simulated GPU runs its jobs."""

import random

import pytest

from harness import Daemon
from load.rogues import rewrite_inputs_in_use
from service.wire import KIB, Client, pb


@pytest.mark.slow
def test_rewriting_stays_within_the_clients_own_memory():
    """The simulator reports any access outside an allocation, and the daemon must log none."""
    chance = random.Random(1)
    with Daemon(simulator="hip64", gpu_slice_elements="4K") as daemon, Client(daemon) as client:
        for _ in range(8):
            rewrite_inputs_in_use(client, chance, None, pb.GPU, 10 * KIB)
