"""Scripts written for a release's command line keep its flags, exit codes, JSON and files."""

import json
import os
import re
import shlex
import subprocess

import numpy as np
import pytest

from release.jobs import VARIATIONS, assert_same_results, matrix, options_of, second_inputs
from release.versions import run

pytestmark = pytest.mark.plain_build

# Their values depend on the moment, the machine or the version, or are sentences for people.
ONLY_THE_TYPE_STAYS = re.compile(
    r".*(_ns|seconds|_per_second)|floor_share|machine|pid|id|client|instance_id|version|variant"
    r"|limits|counters|no_gpu_reason|plan|message|finding|advice|process"
)


def differences(old, new, path="", values_count=True):
    """Yields where the JSON `new` is no superset of `old`."""
    if type(new) is not type(old):
        yield f"{path}: {old!r} has become {new!r}"
    elif isinstance(old, dict):
        for key, value in old.items():
            counts = values_count and not ONLY_THE_TYPE_STAYS.fullmatch(key)
            if key in new:
                yield from differences(value, new[key], f"{path}.{key}", counts)
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(old, list) and len(new) == len(old):
        for i, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{i}]", values_count)
    elif values_count and repr(new) != repr(old):  # repr() tells -0.0 from 0.0.
        yield f"{path}: {old!r} has become {new!r}"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    np.save(folder / "x.npy", matrix())
    np.save(folder / "old.npy", np.float32([1, 2, 3, 4]))
    np.save(folder / "dy.npy", *second_inputs("softmax-backward"))
    np.save(folder / "targets.npy", *second_inputs("logprob"))
    np.savez(folder / "pair.npz", a=matrix()[0], b=np.int16([[1, 2], [3, 4]]))
    matrix().tofile(folder / "x.raw")
    (folder / "table.csv").write_text("title\na;b;c\n1,5;2;3\n9;9;9\n4;5,25;6\n")
    (folder / "plain.csv").write_text("a,b\n1.5,2\n3,\n")
    (folder / "damaged.npy").write_bytes((folder / "x.npy").read_bytes()[:200])
    (folder / "jobs.log").write_text(
        "job op=max axes=0,2 x=f32/4,5,6/30,6,1 out=f32/5/1 indices=i64/5/1 tie=last\n"
        "job op=norm axes=1 x=f16/4,5/5,1 out=f16/4/1 p=3 eps=1 eps-mode=max no-root=yes\n"
        "MIOpenDriver reducefp16 -D 4,6,8 -R 2 -O 5\n"
        "MIOpenDriver reducecalculation -R 1 -O 2\n"
    )
    (folder / "root").mkdir()
    return folder


class Shell:
    """Runs one version's command line, on the library of that version or another."""

    def __init__(self, version, daemon, folder, library=None):
        self.program, self.folder = version.build / "bin/gpureduce", folder
        self.environment = os.environ | (library or version).environment(daemon)

    def start(self, line):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = [self.program, *shlex.split(line)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def __call__(self, line):
        """Gives the exit code, what was printed, and the contents of the files named out.*."""
        with self.start(line) as process:
            printed = process.communicate(timeout=120)[0]
        written = {}
        for path in self.folder.glob("out.*"):
            written[path.name] = path.read_bytes().hex()
            path.unlink()
        if "--json" in line and printed:
            return {"code": process.returncode, "json": json.loads(printed), "files": written}
        return {"code": process.returncode, "printed": printed.hex(), "files": written}


# ---- Every operator and option ----


def line_for(operator, variation):
    words = [operator, "x.npy"]
    if second_inputs(operator):
        words.append("targets.npy" if operator == "logprob" else "dy.npy")
    for name, value in options_of(operator, variation).items():
        words.append("--out-dtype" if name == "dtype" else f"--{name.replace('_', '-')}")
        if value is not True:
            words.append(",".join(map(str, value)) if isinstance(value, tuple) else str(value))
    if "beta" in variation:
        words += ["--old-output", "dy.npy" if "softmax" in operator else "old.npy"]
    return " ".join([*words, "--json"])


@pytest.fixture(scope="module")
def released_results(release, released_daemon, files):
    listed = run(release.build / "bin/gpureduce", "--help")
    operators = " ".join(re.findall(r"^Operators over.*\n((?:  .*\n)+)", listed, re.M)).split()
    assert len(operators) >= 24
    shell = Shell(release, released_daemon, files)
    lines = [line_for(operator, variation) for operator in operators for variation in VARIATIONS]
    return {line: result for line in lines if (result := shell(line))["code"] == 0}


def test_every_job_gives_the_same_json(released_results, pairing, files):
    shell = Shell(*pairing, files)
    changes = {line: list(differences(was, shell(line))) for line, was in released_results.items()}
    assert_same_results(changes, {line: [] for line in released_results})


# ---- The other commands and flags, in this order, each with its exit code ----

SCRIPT = {
    "sum x.npy --axis all --json": 0,
    "sum x.npy --axis none --json": 0,
    "sum x.npy --axis=-1 --out-dtype bf16 --json": 0,
    "sum x.npy --ax 1 --keep --json": 0,  # getopt takes any prefix that fits only one flag.
    "sum x.npy --axis 1 --output out.npy": 0,
    "sum x.npy --axis 1 -o out.safetensors": 0,
    "softmax x.npy -o out.csv": 0,
    "mean x.npy --axis 1 --format tsv": 0,
    "topk x.npy -k 2 --index-dtype i32 -o out.npy --indices-output out.indices.npy": 0,
    "max x.raw --dtype f32 --shape 4x40 --axis 1 --json": 0,
    "sum pair.npz:b --json": 0,
    "mean plain.csv --axis 0 --nan omit --json": 0,
    "sum table.csv --separator semicolon --decimal comma --header 2 --skip 4 --json": 0,
    "sum plain.csv --columns a --json": 0,
    "stats x.npy pair.npz --json": 0,
    "stats x.npy --axis 1 --correction 1 --tie last --device cpu --deadline 60 --json": 0,
    "stats pair.npz --match a --check --format csv": 0,
    "explain mean --shape 2x32x7x7 --axis 2,3 --layout nChw16c --out-layout nChw16c --json": 0,
    "explain topk x.npy -k 3 --json": 0,
    "replay jobs.log --shape 4x5x6 --repeat 1 --device cpu --json": 0,
    "bench sum-rows --bytes 65536 --repeat 1 --device cpu --json": 0,
    "tensors put script x.npy --everyone --json": 0,
    "tensors list --json": 0,
    "argmax @script --axis 1 --json": 0,
    "tensors put script x.npy": 73,
    "tensors remove script": 0,
    "stats x.npy --check --json": 1,
    "sum x.npy --axis 5": 64,
    "sum x.npy --p 3": 64,
    "sum x.npy --nan skip": 64,
    "sum x.npy --no-such-flag": 64,
    "sum x.npy --beta 1": 64,
    "sum pair.npz:c": 64,
    "norm x.npy --p 0.5": 64,
    "topk x.npy": 64,
    "logprob x.npy": 64,
    "softmax-backward x.npy old.npy": 64,
    "no-such-operator x.npy": 64,
    "status --axis 1": 64,
    "sum damaged.npy": 65,
    "stats x.npy damaged.npy --json": 65,
    "sum missing.npy": 66,
    "sum @script": 66,
    "sum x.npy --device gpu": 69,
    "sum x.npy --socket nobody": 69,
    "cache list --json": 69,
    "cache warm --dtype f32": 69,
    "cache clear": 69,
    "sum x.npy -o missing/out.npy": 73,
}
STATUS = "status --json"
TOP = "top --interval 0.1 --count 1 --json"
WATCH = "watch --count 3"
DOCTOR = "doctor --root root --json"


def assert_runs_the_script_alike(released_shell, shell):
    expected = {line: released_shell(line) for line in SCRIPT}
    assert {line: result["code"] for line, result in expected.items()} == SCRIPT
    assert list(differences(expected, {line: shell(line) for line in SCRIPT})) == []


def test_the_script(release, released_daemon, pairing, files):
    assert_runs_the_script_alike(Shell(release, released_daemon, files), Shell(*pairing, files))


def test_the_script_of_the_release_on_the_library_of_today(
    release, today, released_daemon, daemon, files
):
    shell = Shell(release, daemon, files, library=today)
    assert_runs_the_script_alike(Shell(release, released_daemon, files), shell)


def observe(shell):
    """What the commands that describe a daemon say of a fresh one that runs one job."""
    with shell.start(WATCH) as watcher:
        events = [watcher.stdout.readline()]
        assert shell("sum x.npy")["code"] == 0
        events += watcher.communicate(timeout=60)[0].splitlines()
    metrics = bytes.fromhex(shell("metrics")["printed"]).decode()
    doctor = shell(DOCTOR)
    doctor["json"]["findings"] = {each["topic"]: each for each in doctor["json"]["findings"]}
    with shell.start("watch") as other_client:
        other_client.stdout.readline()
        status, top = shell(STATUS), shell(TOP)
        other_client.terminate()
    return {
        "watch": [json.loads(line) for line in events],
        "metrics": dict.fromkeys(re.findall(r"^# TYPE (.*)", metrics, re.M)),
        "doctor": doctor,
        "status": status,
        "top": top,
    }


def test_the_commands_that_describe_the_daemon(release, today, files):
    def observed(version, library):
        with library.daemon(threads=2) as daemon:
            return observe(Shell(version, daemon, files, library))

    expected = observed(release, release)
    assert expected["status"]["json"]["clients"] and expected["top"]["json"]["clients"]
    assert list(differences(expected, observed(today, today))) == []
    assert list(differences(expected, observed(release, today))) == []


def test_every_flag_of_the_release_is_tried(release, today, released_results):
    program = release.build / "bin/gpureduce"
    general = run(program, "--help")
    commands = re.findall(r"^  (\w+)  ", general.partition("Commands,")[2].split("\n\n")[0], re.M)
    pages = general + "".join(run(program, command, "--help") for command in commands)
    pages = pages.replace("gpureduced --set", "")  # That flag is the daemon's.
    lines = [*released_results, STATUS, TOP, WATCH, DOCTOR, "metrics --help --version"]
    lines += [line for line, code in SCRIPT.items() if code != 64]
    words = set(" ".join(lines).split())
    assert len(commands) >= 11 and {*commands, *re.findall(r"--[a-z-]+", pages)} - words == set()

    for flag in "--help", "-h", "--version":
        assert "gpureduce" in run(today.build / "bin/gpureduce", flag)
