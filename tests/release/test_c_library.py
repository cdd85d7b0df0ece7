"""C programs of a release keep working, both as binaries and when they are compiled again."""

import re
from pathlib import Path

import numpy as np
import pytest

from release.jobs import DEFAULT, VARIATIONS, assert_same_results, matrix
from release.versions import run

pytestmark = pytest.mark.plain_build

# ---- The release's examples ----

# The arguments of each. All of them get 4 KiB blocks of floats as their standard input.
EXAMPLES = {"first": [], "zero_copy": [], "event_loop": [], "workers": ["matrix"], "prefork": []}


@pytest.fixture(scope="module")
def blocks(release, released_daemon, daemon, tmp_path_factory):
    """A file of floats. Both daemons have them as the published tensor "matrix"."""
    path = tmp_path_factory.mktemp("examples") / "blocks"
    np.float32(np.arange(8 * 1024) % 1000 / 7).tofile(path)
    put = "tensors", "put", "matrix", path, "--dtype", "f32", "--shape", "8x1024"
    for each in released_daemon, daemon:
        run(release.build / "bin/gpureduce", *put, env=release.environment(each))
    return path


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(name, release, today, released_daemon, daemon, blocks, tmp_path):
    def lines_of(program, library, its_daemon):
        environment = library.environment(its_daemon)
        assert str(library.build / "lib/libgpureduce") in run("ldd", program, env=environment)
        with open(blocks) as stream:
            printed = run(program, *EXAMPLES[name], env=environment, stdin=stream)
        return sorted(printed.splitlines())  # Threads and processes print in any order.

    binary = release.build / f"bin/example_{name}"
    recompiled = today.compile(release.source / f"client/examples/{name}.c", tmp_path / name)
    expected = lines_of(binary, release, released_daemon)
    assert expected
    assert lines_of(binary, release, daemon) == expected
    assert lines_of(binary, today, daemon) == expected
    assert lines_of(recompiled, today, daemon) == expected


def test_the_example_that_speaks_the_protocol_itself(release, released_daemon, daemon):
    old, new = (
        run(release.build / "bin/example_nanomsg", f"ipc://{each.socket}", 1, -2, 3.5)
        for each in (released_daemon, daemon)
    )
    assert new == old and len(old.split()) == 3


# ---- Every operator and option ----

PREFIXES = {
    "nan": "GRED_NAN_",
    "eps_mode": "GRED_EPS_",
    "round": "GRED_ROUND_",
    "masked": "GRED_MASKED_",
    "device": "GRED_DEVICE_",
}


def statements_for(name, value):
    """The C statements that set one option of a variation."""
    if (name, value) == ("axis", DEFAULT):
        return "job->axis_count = GRED_AXES_DEFAULT;"
    if name == "axis":
        axes = np.atleast_1d(value).tolist()
        return f"job->axis_count = {len(axes)}; {statements_for('axes', axes)}"
    if name == "deadline":
        return f"job->deadline_us = {value} * 1000000;"
    if isinstance(value, tuple | list):
        return "".join(f"job->{name}[{i}] = {each};" for i, each in enumerate(value))
    if isinstance(value, str):
        value = PREFIXES.get(name, "GRED_") + value.upper().replace("-", "_")
    struct = "choices" if name in ("dtype", "keepdims", "indices") else "job"
    return f"{struct}->{name} = {1 if value is True else value};"


def source_of_vary():
    source = "const char *vary(int number, gred_job *job, struct choices *choices) {\n"
    for number, variation in enumerate(VARIATIONS):
        statements = "".join(statements_for(*option) for option in variation.items())
        source += f'if (number == {number}) {{ {statements} return "{variation}"; }}\n'
    return source + "return NULL; }\n"


@pytest.fixture(scope="module")
def run_jobs(tmp_path_factory):
    """Runs run_jobs.c, as compiled against one version, with the library of another."""
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "vary.inc").write_text(source_of_vary())
    matrix().tofile(folder / "matrix")

    def results(header, library, daemon):
        program = folder / header.name
        if not program.exists():
            source = Path(__file__).with_name("run_jobs.c")
            header.compile(source, program, f'-DVARIATIONS="{folder / "vary.inc"}"')
        with open(folder / "matrix") as stream:
            printed = run(program, env=library.environment(daemon), stdin=stream)
        return dict(line.split("\t") for line in printed.splitlines())

    return results


@pytest.fixture(scope="module")
def released_results(run_jobs, release, released_daemon):
    return run_jobs(release, release, released_daemon)


def test_every_job_gives_the_same_bits(run_jobs, released_results, pairing):
    client, daemon = pairing
    assert_same_results(run_jobs(client, client, daemon), released_results)


def test_a_binary_of_the_release_on_the_library_of_today(
    run_jobs, released_results, release, today, daemon
):
    assert_same_results(run_jobs(release, today, daemon), released_results)


def test_the_variations_would_notice_any_option_that_was_lost(released_results, release):
    """Each option is the last of some variation whose results change without it."""

    def results_with(variation):
        found = ([*job.split("|"), result] for job, result in released_results.items())
        wanted = ["f32", str(variation), "copied"]
        return {operator: result for operator, *rest, result in found if rest == wanted}

    noticed = {"state_source"}  # test_states.py has that one.
    for variation in VARIATIONS[1:]:
        *others, last = variation.items()
        without = results_with(dict(others))
        if any(without.get(op, bits) != bits for op, bits in results_with(variation).items()):
            noticed.add(last[0])

    proto = (release.prefix / "share/gpureduce/gpureduce.proto").read_text()
    options = re.search(r"^message Options {.*?^}", proto, re.M | re.S)[0]
    assert set(re.findall(r"(\w+) = \d+;", options)) - noticed == set()


# ---- The header ----


def expressions_of(header):
    """A C expression for the value of each constant, and for the place and size of each member."""
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    yield from sorted(set(re.findall(r"\bGRED_[A-Z0-9_]+\b", header)))
    yield from (f"sizeof &{name}" for name in sorted(set(re.findall(r"(gred_\w+)\(", header))))
    for struct, body in re.findall(r"typedef struct (\w+) {(.*?)}", header, re.S):
        body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body)  # A pointer to a function.
        for member in re.findall(r"(\w+)(?:\[\w+\])?[,;]", body):
            yield f"offsetof({struct}, {member})"
            yield f"sizeof(({struct} *)0)->{member}"


def test_the_header_keeps_every_name_and_value(release, today, daemon, tmp_path):
    """abidiff sees no macros or inline functions, and lets a member change its name."""
    expressions = expressions_of(release.headers())
    lines = [f'printf("{each} %lld\\n", (long long)({each}));' for each in expressions]
    source = tmp_path / "names.c"
    source.write_text(
        "#include <gpureduce.h>\n#include <stdio.h>\nint main(void) {\n" + "\n".join(lines) + "}\n"
    )
    old, new = (
        run(each.compile(source, tmp_path / each.name), env=each.environment(daemon)).splitlines()
        for each in (release, today)
    )
    assert new == old and len(old) > 300
