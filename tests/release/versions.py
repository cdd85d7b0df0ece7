"""The releases that today's code must stay compatible with, and how each is built."""

import fcntl
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, ROOT, Daemon, require

# The name of each release, and its commit. After adding a row, store the release's partial states:
#     cd tests && python3 -m release.states NAME
RELEASES = {
    "fa3ea92": "fa3ea92e4f7f37ae2c15cd9590b8d14754fa96f6",
}

# Neither these flags nor the CPU variant change any result, and they shorten the build fivefold.
# ROLLED and OUTLINED turn off unrolling and inlining in the CPU kernels. abidiff needs -g.
QUICK_BUILD = [
    "-DCMAKE_BUILD_TYPE=None",
    "-DCMAKE_C_COMPILER=cc",
    "-DCMAKE_C_FLAGS=-Og -g -w -DROLLED -DOUTLINED",
    "-DCMAKE_INSTALL_LIBDIR=lib",
    f"-DGRED_CPU_VARIANTS={'neon' if os.uname().machine == 'aarch64' else 'baseline'}",
    "-DGRED_SANITIZE=",
]


def run(*command, env=None, **options):
    """Returns the output of a command that must succeed. `env` adds to the environment."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@dataclass(frozen=True)
class Version:
    """A release, or today's code: its sources, its build folder, and where that is installed."""

    name: str
    source: Path
    build: Path
    prefix: Path

    def headers(self):
        return "".join(path.read_text() for path in (self.prefix / "include").rglob("*.h"))

    def daemon(self, *flags, **settings):
        return Daemon(*flags, program=self.build / "bin/gpureduced", **settings)

    def environment(self, daemon):
        """Makes a program load this version's library or Python package, and use `daemon`."""
        return {
            "LD_LIBRARY_PATH": str(self.build / "lib"),
            "PYTHONPATH": f"{self.build / 'python'}:{os.environ.get('PYTHONPATH', '')}",
            "GPUREDUCE_SOCKET": daemon.socket,
        }

    def compile(self, source, program, *flags):
        """Compiles a C file against this version's installed header, and links to its library."""
        paths = f"-I{self.prefix / 'include'}", f"-L{self.build / 'lib'}"
        warnings = "-Wall", "-Wextra", "-Werror"
        run("cc", *warnings, *paths, *flags, source, "-o", program, "-lgpureduce", "-pthread")
        return program


@contextmanager
def locked(folder):
    """Keeps pytest's other workers out of a build folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def build_quickly(source, build, target):
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", *QUICK_BUILD)
    run("cmake", "--build", build, "--target", target)


def build_release(name):
    """Builds a release from git's history, unless the build folder already has it."""
    commit = RELEASES[name]
    with locked(BUILD / "release" / commit) as folder:
        release = Version(name, folder / "source", folder / "build", folder / "prefix")
        if not (folder / "finished").exists():
            archive = folder / "source.tar"
            found = subprocess.run(
                ["git", "-C", ROOT, "archive", "--prefix=source/", "-o", archive, commit],
                capture_output=True,
            )
            require(
                found.returncode == 0,
                f"this checkout lacks the commit of the release {name}; fetch the whole history",
            )
            run("tar", "-xf", archive, "-C", folder)
            build_quickly(release.source, release.build, "all")
            run("cmake", "--install", release.build, "--prefix", release.prefix)
            (folder / "finished").touch()
    return release


def install_today(prefix):
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return Version("today", ROOT, BUILD, prefix)
