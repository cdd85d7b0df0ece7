"""gpureduce doctor, on simulated GPUs and on made-up trees of sys and dev."""

import os
import shutil
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.support import NOBODY, Cli, run, strict_json
from harness import BIN, Daemon, require, simulator_environment, with_both_vendors
from service.wire import GREETING_OF_REP, frame, pb

CARD = "0000:03:00.0"
RENDER_GROUP = 4242
NO_DEVICES = {"GPUSIM_DEVICES": "0"}


def add_card(root, vendor, driver, nodes=(), address=CARD, kind="0x030000"):
    card = root / "sys/bus/pci/devices" / address
    (card / "drm/renderD129").mkdir(parents=True)
    (card / "vendor").write_text({"amd": "0x1002\n", "nvidia": "0x10de\n"}[vendor])
    (card / "class").write_text(f"{kind}\n")
    if driver:
        (card / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
    information = root / "proc/driver/nvidia/gpus" / address / "information"
    information.parent.mkdir(parents=True)
    information.write_text("Model: \t\t Made up\nDevice Minor: \t 2\n")
    for node in nodes:
        (root / "dev" / node).parent.mkdir(parents=True, exist_ok=True)
        (root / "dev" / node).touch()


def examine(cli, code):
    return read_report(cli("doctor", "--json", "--root", cli.folder, check=False), code)


def read_report(done, code):
    """Returns the report, and by topic the text of its first problem."""
    report = strict_json(done.stdout)
    problems = [each for each in report["findings"] if each["verdict"] == "problem"]
    assert done.returncode == code and report["problems"] == len(problems), done.stdout
    return report, {
        each["topic"]: f"{each['finding']} -> {each['advice']}" for each in problems[::-1]
    }


# ---- Without a GPU ----


def test_a_host_without_a_gpu_has_no_problem(tmp_path):
    add_card(tmp_path, "amd", "snd_hda_intel", kind="0x040300")
    with Daemon(simulator="hip64", device="auto", env=NO_DEVICES) as daemon:
        report, _ = examine(Cli(daemon, tmp_path), 0)
    assert not report["gpu"]
    assert [each["topic"] for each in report["findings"]] == ["daemon", "hardware", "device"]


@pytest.mark.parametrize(
    ("card", "topic", "words"),
    [
        (("nvidia", "nouveau"), "driver", "has the driver nouveau, but needs nvidia -> install"),
        (("nvidia", None), "driver", "has no driver"),
        (("nvidia", "nvidia", ["nvidiactl", "nvidia2"]), "device node", "/dev/nvidia-uvm: No such"),
        (("nvidia", "nvidia", ["nvidiactl", "nvidia-uvm"]), "device node", "/dev/nvidia2: No such"),
        (("nvidia", "nvidia", ["nvidiactl", "nvidia-uvm", "nvidia2"]), "device", "CUDA_VISIBLE_"),
        (("amd", "amdgpu", ["kfd", "dri/renderD129"]), "configuration", "did not try hip"),
    ],
)
def test_the_one_cause_is_named(tmp_path, card, topic, words):
    add_card(tmp_path, *card)
    with Daemon(simulator="cuda", device="auto", env=NO_DEVICES) as daemon:
        _, problems = examine(Cli(daemon, tmp_path), 69)
    assert list(problems) == [topic] and words in problems[topic]


def test_a_card_beside_a_daemon_that_is_kept_off_it(cli):
    add_card(cli.folder, "amd", "amdgpu", ["kfd", "dri/renderD129"])
    assert "drop --device cpu" in examine(cli, 69)[1]["configuration"]
    done = cli("doctor", "--root", cli.folder, check=False)
    assert "\nproblem  configuration  " in done.stdout and "-> to use a GPU" in done.stdout
    assert done.stderr == "gpureduce: found 1 problem\n"


def test_a_device_number_that_is_not_there(tmp_path):
    with Daemon(simulator="hip64", device="auto", gpu_device=3) as daemon:
        assert "gpu-device" in examine(Cli(daemon, tmp_path), 69)[1]["configuration"]


def test_a_library_that_does_not_load(tmp_path):
    add_card(tmp_path, "nvidia", "nvidia", ["nvidiactl", "nvidia-uvm", "nvidia2"])
    libraries = shutil.copytree(simulator_environment("cuda")["LD_LIBRARY_PATH"], tmp_path / "lib")
    (libraries / "libcuda.so.1").write_text("not a library")
    with Daemon(simulator="cuda", device="auto", env={"LD_LIBRARY_PATH": libraries}) as daemon:
        _, problems = examine(Cli(daemon, tmp_path), 69)
    assert list(problems) == ["library"] and "-> install" in problems["library"]


def answer_status(listener, status):
    connection, _ = listener.accept()
    with connection, connection.makefile("rb") as stream:
        connection.sendall(GREETING_OF_REP)
        stream.read(len(GREETING_OF_REP))
        route = stream.read(struct.unpack(">xQ", stream.read(9))[0])[:4]
        connection.sendall(frame(route, pb.Reply(daemon=status)))


def examine_status(root, status, code):
    with (
        tempfile.TemporaryDirectory(prefix="gred-") as folder,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener,
        ThreadPoolExecutor() as threads,
    ):
        listener.settimeout(30)
        threads.submit(answer_status, listener, status)
        command = [BIN / "gpureduce", "--socket", f"{folder}/socket"]
        return read_report(run([*command, "doctor", "--json", "--root", root]), code)


@pytest.mark.parametrize(
    ("runtime", "cause", "reason", "topic", "advice"),
    [
        ("cuda", pb.CAUSE_NEEDS_NVRTC_12, "reworded", "compiler", "nvrtc-cu12"),
        ("hip", pb.CAUSE_NO_HIPRTC, "reworded", "compiler", "hipRTC"),
        ("cuda", pb.CAUSE_OLD_RUNTIME, "reworded", "library", "too old"),
        ("cuda", pb.CAUSE_DRIVER_MISMATCH, "reworded", "driver", "reboot"),
        ("cuda", pb.CAUSE_NO_MEMORY, "reworded", "memory", "gpu-memory-bytes"),
        ("cuda", pb.CAUSE_COMPILER, "the GPU compiler crashed: Killed", "compiler", "log"),
        ("hip", pb.CAUSE_COMPILER, "the GPU compiler crashed: Aborted", "architecture", "hipRTC 5"),
        ("hip", pb.CAUSE_COMPILER, "error: invalid target ID 'gfx1201'", "architecture", "ROCm"),
        (
            "cuda",
            pb.CAUSE_COMPILER,
            "invalid value for --gpu-architecture",
            "architecture",
            "NVRTC",
        ),
        ("cuda", 1000, "something new; \x1b[2J", "device", "new; \\x1b[2J -> look in"),
    ],
)
def test_the_advice_follows_the_cause(tmp_path, runtime, cause, reason, topic, advice):
    failure = pb.GpuFailure(cause=cause, runtime=runtime, reason=reason)
    status = pb.Daemon(no_gpu_reason=reason, gpu_failures=[failure])
    problems = examine_status(tmp_path, status, 69)[1]
    assert list(problems) == [topic] and advice in problems[topic]


@pytest.mark.parametrize("has_card", [False, True])
def test_the_reason_of_a_daemon_that_sends_no_cause_is_quoted(tmp_path, has_card):
    if has_card:
        add_card(tmp_path, "amd", "amdgpu", ["kfd", "dri/renderD129"])
    reason = "hip: cannot load libamdhip64.so; cuda: cannot load libcuda.so.1"
    report, _ = examine_status(tmp_path, pb.Daemon(no_gpu_reason=reason), 69 if has_card else 0)
    last = report["findings"][-1]
    assert (last["finding"], last["verdict"]) == (reason, "problem" if has_card else "note")


# ---- The daemon's user ----


class DaemonOfNobody(Daemon):
    """It runs a copy of the program, since the build may be closed to that user."""

    def __init__(self, groups):
        require(os.geteuid() == 0 and shutil.which("setpriv"), "it takes root and setpriv")
        super().__init__(env={"LSAN_OPTIONS": ""})
        os.chown(self.folder, NOBODY, NOBODY)
        self.command[0] = shutil.copy(self.command[0], self.folder)
        identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", f"--groups={groups}"]
        self.command = ["setpriv", *identity, *self.command]


@pytest.mark.parametrize(
    ("groups", "mode", "advice"),
    [
        ("7", 0o660, f"usermod -aG {RENDER_GROUP} nobody"),
        ("7", 0o666, None),
        (f"7,{RENDER_GROUP}", 0o660, None),
        (f"7,{RENDER_GROUP}", 0o646, "udev rule"),
    ],
)
def test_permissions_are_judged_for_the_daemon_not_the_caller(tmp_path, groups, mode, advice):
    add_card(tmp_path, "amd", "amdgpu", ["kfd", "dri/renderD129"])
    with DaemonOfNobody(groups) as daemon:
        (tmp_path / "dev/dri/renderD129").chmod(0o666)
        os.chown(tmp_path / "dev/kfd", 0, RENDER_GROUP)
        (tmp_path / "dev/kfd").chmod(mode)
        problem = examine(Cli(daemon, tmp_path), 69)[1].get("permissions")
    assert (problem is None) == (advice is None)
    assert not advice or ("nobody, may not open /dev/kfd" in problem and advice in problem)


def test_an_access_list_counts(tmp_path):
    add_card(tmp_path, "amd", "amdgpu", ["kfd", "dri/renderD129"])
    with DaemonOfNobody("7") as daemon:
        for node, user in (("kfd", NOBODY), ("dri/renderD129", 1234)):
            # The owner, one more user, the group, the mask and the others.
            entries = [(1, 6, -1), (2, 6, user), (4, 6, -1), (16, 6, -1), (32, 0, -1)]
            value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries)
            try:
                os.setxattr(tmp_path / "dev" / node, "system.posix_acl_access", value)
            except OSError as error:
                pytest.skip(f"this file system has no access lists: {error}")
        report, problems = examine(Cli(daemon, tmp_path), 69)
    assert "may not open /dev/dri/renderD129" in problems["permissions"]
    assert "nobody may open /dev/kfd" in [each["finding"] for each in report["findings"]]


# ---- Without a daemon ----


@pytest.mark.parametrize(("stale", "advice"), [(False, "start gpureduced"), (True, "has ended")])
def test_a_private_daemon_stands_in(stale, advice):
    with tempfile.TemporaryDirectory(prefix="gred-") as name:
        folder = Path(name)
        add_card(folder, "amd", "amdgpu", ["dri/renderD129"])
        if stale:
            with socket.socket(socket.AF_UNIX) as dead:
                dead.bind(f"{folder}/socket")
        before = sorted(folder.iterdir())
        env = os.environ | simulator_environment("hip64") | NO_DEVICES
        env |= {"TMPDIR": name, "XDG_CACHE_HOME": name, "CUDA_VISIBLE_DEVICES": ""}
        done = run(
            [BIN / "gpureduce", "doctor", "--socket", folder / "socket", "--root", name], env
        )
        assert sorted(folder.iterdir()) == before
    assert done.returncode == 69 and done.stdout.startswith("problem  daemon")
    for words in (advice, "of a private daemon", "/dev/kfd: No such", "hip: no device", "cuda: "):
        assert words in done.stdout


# ---- With a GPU ----


def test_a_sound_gpu(tmp_path):
    with Daemon(simulator="hip64") as daemon:
        report, _ = examine(Cli(daemon, tmp_path), 0)
        counters = daemon.status()["counters"]
    assert report["gpu"] and "8 jobs" in report["findings"][-1]["finding"]
    assert (counters["cpu_jobs"], counters["gpu_jobs"]) == (8, 16)


@pytest.mark.parametrize("has_card", [False, True])
def test_an_integrated_gpu_does_not_hide_what_is_wrong_with_a_card(tmp_path, has_card):
    add_card(tmp_path, "amd", "amdgpu", ["kfd", "dri/renderD129"])
    if has_card:
        add_card(tmp_path, "nvidia", "nouveau", address="0000:04:00.0")
    env = {"GPUSIM_HIP_ARCHITECTURES": "gfx1036", "GPUSIM_FAULT": "cuInit:*:fail"}
    with Daemon(device="auto", env=with_both_vendors() | env) as daemon:
        report, problems = examine(Cli(daemon, tmp_path), 69 if has_card else 0)
    assert report["gpu"] and list(problems) == ["driver"] * has_card


def test_a_gpu_that_flips_bits(tmp_path):
    with Daemon(simulator="hip64", env={"GPUSIM_CORRUPT": "2"}) as daemon:
        _, problems = examine(Cli(daemon, tmp_path), 70)
    assert "sum f32 33x1001 axis=1 on resident data: " in problems["results"]
    assert "do not use this GPU" in problems["results"]


def test_a_gpu_that_the_daemon_did_not_trust(tmp_path):
    settings = {"device": "auto", "gpu_self_check": "yes"}
    with Daemon(simulator="hip64", env={"GPUSIM_CORRUPT": "1"}, **settings) as daemon:
        assert "do not use this GPU" in examine(Cli(daemon, tmp_path), 69)[1]["results"]


def test_a_compiler_that_fails(tmp_path):
    with Daemon(simulator="hip64", env={"GPUSIM_FAULT": "hiprtcCompileProgram:*:fail"}) as daemon:
        assert "comgr" in examine(Cli(daemon, tmp_path), 70)[1]["compiler"]
