"""Partial states that a release wrote still merge, to the results that it gave."""

import pytest

from harness import Daemon
from release import states
from release.versions import RELEASES
from service.wire import Client


@pytest.mark.plain_build
def test_the_stored_states_are_those_that_the_release_writes(release, released_daemon):
    assert states.stored(release.name) == states.written_by(released_daemon)


@pytest.mark.parametrize("name", RELEASES)
def test_the_stored_states_merge_alone_and_with_new_ones(daemon, name):
    with Client(daemon) as client:
        for case in states.stored(name):
            old_first, old_second = case["halves"]
            new_first, new_second = (states.states_of_half(client, case, half) for half in (0, 1))
            for halves in (old_first, old_second), (old_first, new_second), (new_first, old_second):
                assert states.merge(client, case, *halves) == case["result"], case


@pytest.mark.parametrize("name", RELEASES)
@pytest.mark.plain_build
def test_the_stored_states_merge_on_a_simulated_gpu(name):
    """Only one type, because each kernel takes the simulator most of a second to compile."""
    with Daemon(simulator="hip64") as daemon, Client(daemon) as client:
        for case in states.stored(name):
            if case["dtype"] == "F16":
                assert states.merge(client, case, *case["halves"]) == case["result"], case
