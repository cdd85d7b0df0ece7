"""Types into an interactive bash, which finds the installed completion by itself."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest

from deploy.support import commands, help_of, operators, options_in, run, settings
from harness import require

pytestmark = pytest.mark.plain_build

LOADER = Path("/usr/share/bash-completion/bash_completion")
TAB, INSERT_ALL, TO_START = "\t", "\x1b*", "\x01"


@pytest.fixture
def typed(prefix, tmp_path):
    """Gives the words of the line that some keys leave."""
    require(LOADER.exists(), "bash-completion is not installed")
    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "my x.npy", np.float32([1]))
    env = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "XDG_DATA_DIRS": str(prefix / "share"),
        "GPUREDUCE_SOCKET": str(tmp_path / "no-socket"),
        "HOME": str(tmp_path),
        "HISTFILE": "",
        "INPUTRC": "/dev/null",
        "TERM": "dumb",
    }

    def type_keys(keys):
        script = f"exec 3>&1 >&2; . {LOADER}\n{keys}{TO_START}printf >&3 '%q ' \n"
        shell = ["sh", "-c", "exec bash --norc -i 2> /dev/null"]
        return shlex.split(run(*shell, input=script, env=env, cwd=tmp_path, start_new_session=True))

    return type_keys


@pytest.fixture
def offered(typed):
    def complete(line):
        return set(typed(line + INSERT_ALL)[len(line.split(" ")) - 1 :])

    return complete


def test_operators_and_commands(offered):
    assert {"sum", "log-softmax"} < set(operators()) and {"status", "doctor"} < set(commands())
    assert offered("gpureduce ") == {*operators(), *commands()}
    assert offered("gpureduce --socket sum --json explain ") == set(operators())


def test_each_command_has_its_own_options(offered):
    assert offered("gpureduce sum x.npy --") == options_in(help_of("gpureduce"))
    assert offered("gpureduce top --") == {"--interval", "--count", "--json", "--socket"}
    assert offered("gpureduce explain sum --") > {"--layout", "--axis"}


def test_the_daemons_options_and_settings(offered):
    assert offered("gpureduced ") == options_in(help_of("gpureduced"))
    assert offered("gpureduced --set ") == {f"{name}=" for name in settings()}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gpureduce tensors ", {"put", "list", "remove"}),
        ("gpureduce cache ", {"list", "warm", "clear"}),
        ("gpureduce max --nan-index ", {"first", "last"}),
        ("gpureduce sum --out-dtype f", {"f16", "f32", "f64"}),
        ("gpureduce cache warm --dtype b", {"bf16", "bool"}),
        ("gpureduce softmax --temperature f", {"folder"}),
        ("gpureduce sum --where f", {"folder"}),
        ("gpureduce histogram --bins f", {"folder"}),
        ("gpureduce topk --largest ", {"true", "false"}),
        ("gpureduce search --metric ", {"dot", "cosine", "l2"}),
        ("gpureduce stats --sort m", {"min", "max", "mean"}),
        ("gpureduce diff x.npy f", {"folder"}),
        ("gpureduce diff --s", {"--strip-prefix", "--shape", "--separator", "--skip", "--socket"}),
        ("gpureduce sum --by ", set()),
        ("gpureduce sum --beta ", set()),
        ("gpureduce status ", set()),
        ("gpureduced --device ", {"auto", "cpu", "gpu"}),
        ("gpureduced --cache-dir ", {"folder"}),
    ],
)
def test_what_is_offered(offered, line, words):
    assert offered(line) == words


@pytest.mark.parametrize(
    ("line", "last_word"),
    [
        ("gpureduce logs", "logsumexp"),
        ("gpureduce sum m", "my x.npy"),
        ("gpureduce squ", "squared-distance"),
        ("gpureduce search @table -k 5 m", "my x.npy"),
        ("gpureduce sum --keepdims m", "my x.npy"),
        ("gpureduce sum x.npy -o f", "folder/"),
        ("gpureduce tensors put name m", "my x.npy"),
        ("gpureduce sum --nan=o", "--nan=omit"),
        ("gpureduced --config=m", "--config=my x.npy"),
        ("gpureduced --set drai", "drain-seconds="),
    ],
)
def test_a_tab_finishes_the_word(typed, line, last_word):
    assert typed(line + TAB) == [*line.split()[:-1], last_word]


def test_published_names_come_from_the_named_daemon(typed, daemon, tmp_path):
    daemon.cli("tensors", "put", "weights", tmp_path / "my x.npy")
    assert typed(f"gpureduce sum --socket {daemon.socket} @w{TAB}")[-1] == "@weights"
    assert typed(f"gpureduce tensors remove --socket={daemon.socket} {TAB}")[-1] == "weights"
    assert typed(f"gpureduce sum @w{TAB}")[-1] == "@w"
