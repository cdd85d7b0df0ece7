"""Starts daemons for tests, each on a socket of its own, and checks how they end."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GRED_BUILD", ROOT / "build")).resolve()
BIN = BUILD / "bin"

# name: (runtime, folder in build/gpusim, environment)
SIMULATORS = {
    "hip32": ("hip", "hip", {"GPUSIM_WAVE": "32"}),
    "hip64": ("hip", "hip", {"GPUSIM_WAVE": "64"}),
    "cuda": ("cuda", "cuda", {}),
    # The driver alone. The real NVRTC knows no sm_91, so the daemon hands it PTX for compute_90.
    "ptx": ("cuda", "driver", {"GPUSIM_CUDA_ARCHITECTURE": "sm_91"}),
}
ALARMS = re.compile(r"gpusim: (violation|leak)|Sanitizer|runtime error")


def require(condition, why):
    """Skips the test unless `condition`; where GRED_NO_SKIPS is set, as in CI, fails it."""
    if not condition:
        (pytest.fail if os.environ.get("GRED_NO_SKIPS") else pytest.skip)(why)


def real_nvrtc():
    """The folder of NVIDIA's own NVRTC 13."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    found = sorted(toolkit.glob("lib*/libnvrtc.so.13"))
    require(found, f"no NVRTC 13 in {toolkit}; set CUDA_HOME")
    return found[0].parent


def simulator_environment(name):
    runtime, folder, settings = SIMULATORS[name]
    folder = BUILD / "gpusim" / folder
    require(any(folder.glob("*.so*")), f"the {runtime} simulator is not built: no vendor headers")
    objects = Path(os.environ.get("GPUSIM_OBJECT_CACHE", BUILD / "gpusim" / "objects"))
    objects.mkdir(parents=True, exist_ok=True)
    libraries = f"{folder}:{real_nvrtc()}" if name == "ptx" else str(folder)
    return settings | {"LD_LIBRARY_PATH": libraries, "GPUSIM_OBJECT_CACHE": str(objects)}


def with_both_vendors():
    """The environment of a host that has a simulated GPU of each vendor."""
    hip, cuda = simulator_environment("hip64"), simulator_environment("cuda")
    return hip | {"LD_LIBRARY_PATH": f"{hip['LD_LIBRARY_PATH']}:{cuda['LD_LIBRARY_PATH']}"}


class Daemon:
    """A gpureduced on the CPU, or on a simulated GPU. Use it in a `with` block.

    Keyword arguments are settings: `gpu_streams=2` is `--set gpu-streams=2`.
    """

    def __init__(self, *flags, simulator=None, env=None, program=BIN / "gpureduced", **settings):
        # Not under pytest's tmp_path, which can be too long for a socket address.
        self.folder = Path(tempfile.mkdtemp(prefix="gred-"))
        self.socket = str(settings.pop("socket", self.folder / "socket"))
        defaults = {"device": "cpu", "cache_dir": self.folder / "cache"}
        self.env = dict(os.environ)
        if simulator:
            defaults |= {"device": "gpu", "gpu_runtime": SIMULATORS[simulator][0]}
            defaults |= {"gpu_self_check": "no"}
            self.env |= simulator_environment(simulator)
        self.env |= env or {}
        self.command = [program, "--socket", self.socket]
        for name, value in (defaults | settings).items():
            self.command += ["--set", f"{name.replace('_', '-')}={value}"]
        self.command += flags
        self.process = None

    def start(self):
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(self.command, env=self.env, stderr=log)
        deadline = time.monotonic() + 60
        while "ready on" not in self.log:
            assert self.process.poll() is None, f"the daemon did not start:\n{self.log}"
            assert time.monotonic() < deadline, f"the daemon is not ready:\n{self.log}"
            time.sleep(0.005)
        return self

    def stop(self, expect=0):
        """Sends SIGTERM unless the daemon has ended, and checks its exit code and its log."""
        process, self.process = self.process, None
        if process.poll() is None:
            process.send_signal(signal.SIGTERM)
        try:
            code = process.wait(60)
        finally:
            process.kill()
        assert code == expect and not ALARMS.search(self.log), f"exit code {code}:\n{self.log}"

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            if self.process:
                self.process.kill()
            shutil.rmtree(self.folder)
            raise

    def __exit__(self, *_):
        try:
            if self.process:
                self.stop()
        finally:
            shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def cli(self, *arguments, check=True, **options):
        """Runs `gpureduce` against this daemon."""
        done = subprocess.run(
            [BIN / "gpureduce", *map(str, arguments)],
            env=os.environ | {"GPUREDUCE_SOCKET": self.socket},
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
            **options,
        )
        assert not ALARMS.search(done.stderr), done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)
