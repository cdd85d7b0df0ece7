"""replay, judged by the jobs that the daemon logs."""

import re
import subprocess

import numpy as np
import pytest

from cli.support import Cli, strict_json
from harness import Daemon

PREFIX = "MIOpen(HIP): Command [LogCmd] ./bin/MIOpenDriver "
LOG = f"""\
{PREFIX}reducefp16 -A 1 -B 0 -C 1 -D 4,5,6 -I 0 -N 0 -O 5 -R 2
MIOpen(HIP): Info [get_device_name] Raw device name: gfx90a
{PREFIX}convfp16 -n 1 -c 3 -H 8 -W 8 -k 4
{PREFIX}softmaxcrossentropywithlogits -D 4,5

# MIOpenDriver reduce -D 1,1 -R 0
softmax took a job of 3 ms
{PREFIX}softmax -n 2 -c 3 -H 4 -W 5 -F 0 -a 1 -m 1 -A 1.000000 -B 0.000000
"""


@pytest.fixture(scope="module")
def daemon():
    with Daemon(log_jobs="yes") as running:
        yield running


def jobs_in(log):
    return re.findall(r"job (op=.*)", log)


def replayed(cli, text, *flags):
    """The jobs that `text` stands for, as the daemon logs them, without their strides."""
    before = len(cli.daemon.log)
    cli("replay", "-", "--repeat", 1, *flags, input=text)
    jobs = jobs_in(cli.daemon.log[before:])
    assert jobs[::2] == jobs[1::2]
    return [re.sub(r"/[-\d,]*(?= |$)", "", job) for job in jobs[::2]]


def timeless(result):
    return [(each["line"], each["problem"], each["bytes"]) for each in result["problems"]]


R = "reduce -D 4,5 -R 1"
IN_OUT = "axes=1 x=f32/4,5 out=f32/4,1"
S = "softmax -n 2 -c 3 -H 4 -W 5"
SHAPE = "f32/2,3,4,5"
TRANSLATIONS = {
    "reduce": "op=sum axes=0,2 x=f32/100,60,16,240 out=f32/1,60,1,240",
    f"{R} -O 0 -N 0 -I 1 -i 10 -V 0 -t 1 -w 1": f"op=sum {IN_OUT}",
    f"{R} -O 1 -C 0": f"op=prod {IN_OUT}",
    f"{R} -O 2": f"op=min {IN_OUT} nan=omit",
    f"{R} -O 3 -N 1 -I 1": f"op=max {IN_OUT} indices=i32/4,1",
    f"{R} -O 4 -N 0": f"op=absmax {IN_OUT} nan=omit",
    f"{R} -O 5 -C 6": f"op=mean {IN_OUT} accumulate=f64",
    f"{R} -O 6": f"op=norm {IN_OUT} p=1",
    f"{R} -O 7 -A -2 -B 0.5": f"op=norm {IN_OUT} alpha=-2 beta=0.5",
    "reduce -D 4,5 -R": "op=sum axes= x=f32/4,5 out=f32/4,5",
    'reduce -R "" -D 4,5': "op=sum axes= x=f32/4,5 out=f32/4,5",
    "reduce --DimLengths 4,5 --DimsToReduce 1 2>&1 | tee log": f"op=sum {IN_OUT}",
    "reducecalculation": "op=sum axes=1 x=f32/256,4,8732 out=f32/256,8732",
    "reducecalculation -X 4x5 -R 0 -O 1 -N 1 -F 1": "op=prod axes=0 x=f32/4,5 out=f32/5 nan=zero",
    "reducecalculationfp16 --input 4x5 -n 0": "op=sum axes=1 x=f16/4,5 out=f16/4",
    "reduceextreme": "op=argmin axes=0 x=f32/21,500,375 out=i32/500,375",
    "reduceextremebfp16 -input 4x5 -F 1 -R 1 -O 2": "op=argmax axes=1 x=bf16/4,5 out=i32/4",
    "reduceextreme -X 4x5 -O 3": "op=min axes=0 x=f32/4,5 out=f32/5 indices=i32/5",
    "reduceextreme -X 4x5 -O 4": "op=max axes=0 x=f32/4,5 out=f32/5 indices=i32/5",
    "reduceextreme -X 4x5,1x4": "op=argmin axes=0 x=f32/4,5 out=i32/5",
    "reducecalculation -X 2x3x4x5,NHWC": f"op=sum axes=1 x={SHAPE} out=f32/2,4,5",
    f"{R} -o 1 -d in.bin --dump_output 0 -C 7": f"op=sum {IN_OUT}",
    "reducefp8 -D 4,5 -R 1": "op=sum axes=1 x=f8e4m3/4,5 out=f32/4,1",
    "reducebfp8 -D 4,5 -R 1": "op=sum axes=1 x=f8e5m2/4,5 out=f32/4,1",
    "reducefp64 -A 0 -B 0 -C 6 -D 4,5 -R 1": "op=sum axes=1 x=f64/4,5 out=f64/4,1 accumulate=f64",
    "reducefp64 -A 2 -B 3 -D 4,5 -R 1": "op=sum axes=1 x=f64/4,5 out=f64/4,1 alpha=2 beta=3",
    "sumbf16 -n 2 -c 3 -W 5 -R 2 -N 1": "op=sum axes=2 x=bf16/2,3,5 out=bf16/2,3 nan=zero",
    "sumfp16 -n 4 -c 5 -F 1 -n 1": "op=sum axes=1 x=f16/4,5 out=f16/4 nan=zero",
    "argmax -n 2 -c 3": "op=argmax axes=0 x=f32/2,3,375 out=i32/3,375",
    "softmax -F 1": "op=softmax axes=1 x=f32/100,3,32,32 out=f32/100,3,32,32",
    f"{S} -F 1 -a 0 -m 0": f"op=softmax axes=1,2,3 x={SHAPE} out={SHAPE}",
    f"{S} -F 1 -a 2 -A 2 -B 3": f"op=log-softmax axes=1 x={SHAPE} out={SHAPE} alpha=2 beta=3",
    f"{S} -F 1 -L NHWC": f"op=softmax axes=1 x={SHAPE}/nhwc out={SHAPE}/nhwc",
    f"{S} -F 2 -a 2": f"op=log-softmax-backward axes=1 x={SHAPE} dy={SHAPE} out={SHAPE}",
}


@pytest.mark.parametrize("line", TRANSLATIONS)
def test_driver_line(cli, line):
    assert replayed(cli, f"./bin/MIOpenDriver {line}") == [TRANSLATIONS[line]]


def test_type_suffixes(cli):
    types = {"": "f32", "fp": "f32", "fp32": "f32", "fp16": "f16", "bfp16": "bf16"}
    types |= {"fp64": "f64", "int": "i32", "int8": "i8"}
    jobs = replayed(cli, "\n".join(f"reduce{suffix} -D 4,5 -R 1" for suffix in types))
    assert jobs == [f"op=sum {IN_OUT}".replace("f32", name) for name in types.values()]


def test_a_logged_calculation_needs_a_shape(cli):
    line = f"{PREFIX}reducecalculationfp32 -F 1 -n 1 -R 1 -O 2"
    assert "give it with --shape" in cli.refusal(65, "replay", "-", input=line)
    assert replayed(cli, line, "--shape", "4x5") == ["op=sum axes=1 x=f32/4,5 out=f32/4 nan=zero"]


@pytest.mark.parametrize(
    ("line", "problem", "notice"),
    [
        ("reducefp64 -A -1.58819e-23 -B 0 -D 4,5 -R 1", "sum f64 4x5 axis=1", "true -A and -B"),
        ("sumfp16 -n 2 -c 3 -H 4 -W 5 -F 1 -n 0", "sum f16 2x3x4x5 axis=1", "-R AXIS"),
        ("sumfp32 -n 7 -F 1 -n 0", "sum f32 7 axis=0", "-R AXIS"),
        ("argmaxfp32 -n 4 -c 5 -F 1", "argmax f32 4x5 axis=0 out=i32", "-R AXIS"),
        (f"kthvaluefp16 -k 2\n{R}", "sum f32 4x5 axis=1", "kthvaluefp16 are not run"),
    ],
)
def test_what_a_log_does_not_tell_gets_one_notice(cli, line, problem, notice):
    done = cli("replay", "-", "--json", input=f"{PREFIX}{line}\n" * 2)
    assert [each["problem"] for each in strict_json(done.stdout)["problems"]] == [problem] * 2
    assert done.stderr.count(notice) == 1


def test_a_log_with_other_lines(cli):
    result = cli.json("replay", cli.write("log", LOG.encode()))
    assert result["errors"] == []
    assert timeless(result) == [
        (1, "mean f16 4x5x6 axis=2", (120 + 20) * 2),
        (8, "softmax f32 2x3x4x5 axis=1", 120 * 4 * 2),
        (8, "softmax-backward f32 2x3x4x5 axis=1", 120 * 4 * 3),
    ]
    for each in result["problems"]:
        assert each["device"] == "cpu"
        assert each["gb_per_second"] == pytest.approx(each["bytes"] / each["run_ns"], rel=1e-4)

    table = cli("replay", "log").stdout.splitlines()
    assert table[0].split() == ["line", "device", "time", "(ms)", "GB/s", "problem"]
    assert re.fullmatch(r" +1  cpu +[\d.]+ +[\d.]+  mean f16 4x5x6 axis=2", table[1])
    assert len(table) == 4


@pytest.mark.parametrize(
    "content",
    [
        LOG.replace("\n", "\r\n").encode(),
        LOG.replace(PREFIX, "", 1).encode("utf-8-sig"),
        LOG.replace(PREFIX, " 45%|\xff\0\r" + PREFIX).encode("latin-1"),
        LOG.replace(" ", " \t").rstrip().encode(),
    ],
    ids=["crlf", "byte-order mark", "progress bar", "spacing"],
)
def test_the_same_log_saved_differently(cli, content):
    wanted = timeless(cli.json("replay", "-", input=LOG))
    assert timeless(cli.json("replay", cli.write("log", content))) == wanted


def test_bad_lines_are_reported_and_the_rest_run(cli):
    bad = {
        "reduce -D 4,five": "-D is '4,five'",
        "reduce -D 4,5 -R 2": "axis 2 is out of range",
        "reduce -O 8": "-O is '8', but must be a whole number from 0 to 7",
        "reduce -Z 1": "reduce has no flag -Z",
        "reduce -O 1 2": "expected a flag at '2'",
        "reduce -O": "-O has no value",
        "reduce -O \x1b[2J": r"'\x1b[2J'",
        "reducefp4 -O 1": "the type suffix is 'fp4'",
        "reduceextreme -X 4x5,1": "2 axes, but 1 strides",
        "reduce -D 4294967296,4294967296 -R 0": "overflows",
        "reduce -D 1048576,1048576 -R 0": "shared",
        "reduce" + " -i 1" * 70: "128 words",
        "job op=product axes=0 x=f32/4/1": "no operator 'product'",
        "job op=sum axes=0": "no input",
        "job op=sum axes=0 x=f32/4,5": "type/shape/strides",
        "job op=sum axes=0 x=f32/4,5/1": "2 axes, but 1 strides",
        "job op=sum axes=0 x=f32/4/1 colour=red": "no option 'colour'",
        "job op=sum axes=0 x=f32/4,5/5,1 out=f32/5/0": "overlaps itself",
    }
    done = cli("replay", "-", "--json", input="\n".join([*bad, R]), check=False)
    result = strict_json(done.stdout)
    assert done.returncode == 65
    assert [each["line"] for each in result["problems"]] == [len(bad) + 1]
    for number, (cause, error) in enumerate(zip(bad.values(), result["errors"], strict=True), 1):
        assert error["line"] == number and cause in error["message"]
        assert f"stdin:{number}: {error['message']}\n" in done.stderr
    assert f"{len(bad)} of {len(bad) + 1} problems did not run" in done.stderr


def test_logs_that_are_refused(cli):
    assert "no reduction or softmax" in cli.refusal(65, "replay", "-", input="hello\n")
    assert "UTF-16" in cli.refusal(65, "replay", cli.write("log", LOG.encode("utf-16")))
    assert "No such file" in cli.refusal(66, "replay", "absent")
    assert "Is a directory" in cli.refusal(74, "replay", ".")
    assert "one log file" in cli.refusal(64, "replay")
    assert "from 1 to" in cli.refusal(64, "replay", "log", "--repeat", 0)


def test_the_daemons_log_runs_again(cli):
    x = np.ones((4, 5, 6), "f2")
    before = len(cli.daemon.log)
    cli("max", x.T, "--axis", "0,2", "--indices", "--tie", "last", "--nan-index", "last")
    cli("norm", x, "--p", 2.5, "--eps", 0.1, "--eps-mode", "max", "--no-root", "--nan", "omit")
    cli("var", x, "--axis", "none", "--correction", 1, "--out-dtype", "u8", "--round", "trunc")
    cli("softmax", x, "--temperature", 0.7, "--masked", "zero", "--accumulate", "f64")
    cli("softmax-backward", x, x, "--alpha", 1 / 3, "--beta", 2, "--old-output", x)
    cli("mean", np.float64(1), "--device", "cpu", "--nan", "zero")
    cli("sum", np.ones((0, 3), "i1"), "--axis", 0)
    cli("topk", x, "-k", 2, "--scores", "probabilities")
    cli("logprob", x, np.zeros((4, 5), "i4"))
    cli("entropy", x, "--axis", 0)
    cli("stats", x)
    log = cli.daemon.log[before:]
    assert len(jobs_in(log)) == 12  # one copies the old output

    # What only a C program can ask for.
    log += """\
gpureduced: job op=sum axes=1 x=f8e4m3/4,5,6/-60,0,2 out=f32/4,6/-12,2
gpureduced: job op=sum axes=2,3 x=u8/2,17,3,3/nChw16c out=f32/2,17,1,1/aBx16b
gpureduced: job op=argmax axes=1 x=f32/4,5/5,1 out=state/4/1 index-offset=100
gpureduced: job op=mean axes=0 x=state/4/1 out=f32// state-source=bf16
gpureduced: job op=stats axes=0 x=f32/4/1 out=summary-state// index-offset=4 whole-shape=8
"""
    before = len(cli.daemon.log)
    journal = re.sub("(?m)^", "Dec 25 12:00:00 host gpureduced[42]: ", log)
    cli("replay", "-", "--repeat", 2, input=journal)
    assert jobs_in(cli.daemon.log[before:]) == [job for job in jobs_in(log) for _ in range(3)]


def test_logged_jobs_with_operands_run_again(cli):
    x = np.ones((4, 5, 6), "f2")
    before = len(cli.daemon.log)
    cli("var", x, "--where", np.ones((5, 1), bool), "--weights", x)
    cli("mean", x, "--axis", 1, "--labels", np.int8([0, 2, 1, -1, 0]), "--groups", 300)
    cli("softmax", x, "--offsets", np.uint8([0, 2, 6]))
    cli("entropy", x, "--temperature", np.ones((4, 1), "f4"))
    cli("topk", x, "-k", 2, "--smallest")
    cli("quantile", x, "--q", "0.1,0.9", "--method", "nearest")
    cli("quantile", x, "--q", 0.3, "--axis", 0, "--offsets", "0,4")
    cli("histogram", x, "--range", "0,1", "--outliers")
    log = cli.daemon.log[before:]
    assert len(jobs_in(log)) == 8

    # Lists with strides, in types too narrow for the axis or the groups, and without groups.
    log += """\
gpureduced: job op=sum axes=0 x=f32/1000/1 offsets=i8/9/-3 out=f32/8/1
gpureduced: job op=sum axes=0 x=f32/1000/1 offsets=i32/9/0 out=f32/8/1
gpureduced: job op=sum axes=0 x=f32/1000/1 labels=u8/1000/2 out=f32/999/1 groups=999
gpureduced: job op=sum axes=0 x=f32/1000/1 labels=i16/1000/-1 out=f32/0/1
gpureduced: job op=histogram axes=0 x=i64/1000/1 edges=f64/65/-2 out=i64/64/1
gpureduced: job op=mean axes=0 x=state/4/1 out=f32// state-source=f32 state-weights=f64
"""
    before = len(cli.daemon.log)
    problems = cli.json("replay", "-", "--repeat", 1, input=log)["problems"]
    assert jobs_in(cli.daemon.log[before:]) == [job for job in jobs_in(log) for _ in range(2)]
    assert problems[0]["problem"] == "var f16 4x5x6 axis=0,1,2 where=5x1 weights=4x5x6"
    assert problems[0]["bytes"] == 240 + 5 + 240 + 2


def test_logged_jobs_with_two_inputs_run_again(cli):
    x = np.ones((4, 5, 6), "f2")
    before = len(cli.daemon.log)
    cli("vecdot", x[0, 0], x.astype("f4"), "--nan", "omit")
    cli("squared-distance", x, x[0], "--axis", 0, "--where", np.ones(6, bool))
    cli("cosine", x.astype("i1"), x.astype("u1"))
    cli("search", x[0], x[0, :2], "-k", 3, "--metric", "l2", "--index-offset", 9)
    cli("search", x[0], x[0, 0], "-k", 9, "--where", np.ones(5, bool))
    log = cli.daemon.log[before:]
    assert len(jobs_in(log)) == 5 and jobs_in(log)[0].startswith("op=vecdot axes=2 x=f16/6/1 y=")
    log += "gpureduced: job op=cosine axes=0 x=state/4/1 out=f32// state-source=f32\n"

    before = len(cli.daemon.log)
    problems = cli.json("replay", "-", "--repeat", 1, input=log)["problems"]
    assert jobs_in(cli.daemon.log[before:]) == [job for job in jobs_in(log) for _ in range(2)]
    assert problems[0]["bytes"] == 12 + 480 + 80
    assert problems[3]["problem"] == (
        "search f16 5x6 with f16 2x6 axis=1 out=f32 indices=i64 index-offset=9 k=3 metric=l2"
    )


def test_the_device_flag_overrides_a_line(cli):
    line = "job op=sum axes=0 x=f32/4/1 out=f32// device=gpu"
    assert "no GPU" in cli.refusal(69, "replay", "-", input=line)
    assert replayed(cli, line, "--device", "cpu")[0].endswith("device=cpu")


def test_data_lies_on_the_gpu_and_is_freed(tmp_path):
    line = "reduce -D 16,64 -R 1\n"
    with Daemon(simulator="hip64", device="auto", resident_bytes_per_user="16K") as daemon:
        cli = Cli(daemon, tmp_path)
        for flags, device in (((), "gpu"), (("--device", "cpu"), "cpu")):
            result = cli.json("replay", "-", "--repeat", 1, *flags, input=line * 5)
            assert [each["device"] for each in result["problems"]] == [device] * 5
        assert "resident-bytes" in cli.refusal(65, "replay", "-", input="reduce -D 99,99 -R 1")


def test_it_stops_when_the_daemon_does(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Daemon() as daemon:
        process = Cli(daemon, tmp_path).start("replay", "-", text=True, **pipes)
        print(R, file=process.stdin, flush=True)
        assert "problem" in process.stdout.readline()
    messages = process.communicate(f"{R}\n{R}\n")[1]
    assert process.returncode == 75 and re.fullmatch("gpureduce: stdin:2: .*\n", messages)
