"""Without a daemon, the command starts its own and leaves nothing behind."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from cli.support import run, strict_json, wait_until
from harness import BIN, BUILD, Daemon, require, simulator_environment
from service.caller import callers_service

GPUREDUCE = BIN / "gpureduce"


class Host:
    """An environment whose home, temporary and runtime folders are one empty scratch folder."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | dict.fromkeys(
            ("HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME"), str(folder)
        )
        self.env.pop("GPUREDUCE_SOCKET", None)

    def run(self, *arguments, program=GPUREDUCE, env=None, **options):
        return run([program, *arguments], self.env | (env or {}), **options)

    def processes(self):
        """Those whose environment is this one."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"TMPDIR={self.folder}".encode() in path.read_bytes().split(b"\0"):
                    found.append(int(path.parent.name))
        return found

    def is_clean(self):
        return not any(self.folder.iterdir()) and not self.processes()


@pytest.fixture
def host():
    require(not os.path.lexists("/run/gpureduce/socket"), "this host has a system daemon")
    with tempfile.TemporaryDirectory(prefix="gred-") as folder:
        yield Host(Path(folder))


@pytest.mark.parametrize(
    "command",
    ["tensors put x x.npy", "tensors", "sum @x", "explain sum @x", "top", "metrics", "cache clear"],
)
def test_what_concerns_the_hosts_daemon_starts_no_other(host, command):
    done = host.run(*command.split())
    assert done.returncode == 69 and "no daemon is running" in done.stderr and host.is_clean()


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    return tmp_path / "x.npy"


def test_computing_commands_start_one(host, x):
    done = host.run("sum", x, "--device", "cpu")
    assert (done.returncode, done.stdout, done.stderr) == (0, "6\n", "")
    assert "plan" in host.run("explain", "sum", x, "--device", "cpu").stdout
    done = host.run("replay", "-", "--device", "cpu", input="MIOpenDriver reduce -D 4,4 -R 0")
    assert "sum f32 4x4" in done.stdout
    assert host.run("sum", x, "--device", "cpu", "--axis", "5").returncode == 64
    assert host.is_clean()


def test_status_and_a_named_socket_do_not(host, x):
    done = host.run("status")
    assert done.returncode == 69 and "no daemon is running" in done.stderr
    done = host.run("sum", x, env={"GPUREDUCE_SOCKET": str(host.folder / "absent")})
    assert done.returncode == 69 and f"no daemon at {host.folder}/absent" in done.stderr


def test_the_users_daemon_is_preferred(host, x):
    (host.folder / "gpureduce").mkdir()
    with Daemon(socket=host.folder / "gpureduce/socket") as daemon:
        assert host.run("sum", x).stdout == "6\n"
        assert daemon.status()["counters"]["cpu_jobs"] == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["process", "group"])
def test_it_ends_however_the_command_does(host, ending, send):
    with subprocess.Popen(
        [GPUREDUCE, "replay", "-", "--device", "cpu"],
        env=host.env,
        stdin=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: any(host.folder.glob("*/socket")))
        (directory,) = host.folder.iterdir()
        assert directory.stat().st_mode & 0o777 == 0o700
        assert len(host.processes()) == 3
        send(process.pid, ending)
        assert process.wait(30) == -ending
    wait_until(host.is_clean)


def test_it_is_no_part_of_the_callers_service(host):
    with (
        callers_service(host.folder) as service,
        subprocess.Popen(
            [GPUREDUCE, "replay", "-", "--device", "cpu"],
            env=host.env | service.env,
            stdin=subprocess.PIPE,
            pass_fds=[service.descriptor],
        ) as process,
    ):
        wait_until(lambda: any(host.folder.glob("*/socket")))
        names = {Path(f"/proc/{pid}/comm").read_text(): pid for pid in host.processes()}
        service.check(names["gpureduced\n"])
        process.communicate(b"job op=sum x=f32/3/1\n", timeout=60)
        assert process.returncode == 0


def test_it_says_when_it_takes_a_gpu(host, x):
    simulated = simulator_environment("hip64")
    done = host.run("explain", "sum", x, "--device", "gpu", "--json", env=simulated)
    assert "a private one takes the GPU" in done.stderr
    assert strict_json(done.stdout)["device"] == "gpu"
    assert host.run("sum", x, "--device", "cpu", env=simulated).stderr == ""


def test_a_gpu_that_is_not_there(host, x):
    hidden = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "-1")
    done = host.run("sum", x, "--device", "gpu", env=hidden)
    assert (done.returncode, done.stdout) == (69, "")
    assert all(word in done.stderr for word in ("no GPU", "hip: ", "cuda: "))
    assert host.is_clean()


def test_installed_programs_work_from_any_prefix(host, x, tmp_path):
    done = run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"])
    assert done.returncode == 0, done.stderr
    prefix = Path(shutil.move(tmp_path / "first", tmp_path / "moved"))
    program = prefix / "bin/gpureduce"
    assert (prefix / "include/gpureduce.h").is_file() and (prefix / "lib/libgpureduce.so").is_file()
    assert f"{prefix}/bin/../lib/libgpureduce" in run(["ldd", program]).stdout
    assert host.run("sum", x, "--device", "cpu", program=program).stdout == "6\n"

    (prefix / "bin/gpureduced").unlink()
    done = host.run("sum", x, program=program)
    assert done.returncode == 69 and f"cannot run {prefix}/bin/gpureduced" in done.stderr
    assert host.is_clean()
