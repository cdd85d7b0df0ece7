"""Made-up hosts: real compilers and stand-in drivers, laid out as people's machines have them."""

import os
import shlex
import subprocess
from pathlib import Path

from harness import BUILD, Daemon, require, simulator_environment

UNSHARE = ["unshare", "--map-root-user", "--mount"]
SYSTEM_LIBRARIES = Path("/usr/lib") / f"{os.uname().machine}-linux-gnu"
LOADERS_CACHE = "/etc/ld.so.cache"
HIDDEN = ["/opt", "/usr/local"]
WARM = "job op=sum axes=1 x=f32/64,1000/1000,1 out=f32/64,1/1,1\n"


def wheel(version):
    """A folder into which pip has installed that NVRTC."""
    folder = Path(os.environ.get("GRED_NVRTC_WHEELS", BUILD / "nvrtc")) / version
    require(folder.is_dir(), f"no NVRTC {version}; run tests/compilers/install-nvrtc")
    return folder


def in_namespace(scratch, folders):
    """The start of a command that finds nothing but `folders` in /opt and /usr/local.

    The dynamic loader's cache is hidden too, so it knows only the distribution's own libraries,
    unless `folders` has another.
    """
    allowed = subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode == 0
    require(allowed, "this user may not make a mount namespace")
    require(not any(SYSTEM_LIBRARIES.glob("libnvrtc.so*")), "the system's NVRTC cannot be hidden")
    folders = dict(folders)
    mounts = [(folders.pop(LOADERS_CACHE, "/dev/null"), LOADERS_CACHE)]
    mounts += [(source, f"{scratch}{place}") for place, source in folders.items()]
    mounts += [(f"{scratch}{place}", place) for place in HIDDEN]
    for place in [*HIDDEN, *folders]:
        Path(f"{scratch}{place}").mkdir(parents=True, exist_ok=True)
    script = [shlex.join(["mount", "--rbind", str(source), place]) for source, place in mounts]
    return [*UNSHARE, "sh", "-ec", "; ".join([*script, 'exec "$@"']), "sh"]


def bare_environment(**variables):
    """With the stand-in for NVIDIA's driver, and no variable that leads to a compiler."""
    return {
        "PATH": "/usr/bin:/bin",
        "LD_LIBRARY_PATH": str(BUILD / "gpusim/driver"),
        "GPUSIM_OBJECT_CACHE": simulator_environment("cuda")["GPUSIM_OBJECT_CACHE"],
    } | {name: str(value) for name, value in variables.items()}


class Host(Daemon):
    """A daemon on such a host. `folders` says what lies at each place."""

    def __init__(self, runtime, folders, env, **settings):
        settings = {"device": "auto", "gpu_runtime": runtime, "gpu_self_check": "no"} | settings
        super().__init__(**settings)
        self.env = bare_environment(**env)
        self.command = [*in_namespace(self.folder / "root", folders), *self.command]

    @property
    def compiler(self):
        status = self.status()
        assert status["gpu"], status["no_gpu_reason"]
        return status["gpu"]["compiler"]

    def assert_that_its_code_loads(self):
        """The stand-in cannot run machine code, but refuses what a real driver would."""
        self.cli("cache", "warm", "-", input=WARM)
        assert self.status()["counters"]["kernels_loaded"] > 0


def nvidia_host(card, driver, folders, env=None, **settings):
    major, minor = map(int, driver.split("."))
    model = {"GPUSIM_CUDA_ARCHITECTURE": card, "GPUSIM_CUDA_DRIVER": major * 1000 + minor * 10}
    return Host("cuda", folders, model | (env or {}), **settings)


def amd_host(card, folders, **settings):
    return Host("hip", folders, {"GPUSIM_HIP_ARCHITECTURES": card}, **settings)
