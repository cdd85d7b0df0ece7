"""Tenants' sockets, and commands that run in namespaces of their own as a container's do."""

import functools
import os
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

from harness import Daemon, require
from service.wire import ALICE, eventually


@functools.cache
def may_unshare():
    command = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "true"]
    return os.geteuid() == 0 and subprocess.run(command, user=ALICE, check=False).returncode == 0


def unshare(*options, prepare=()):
    """The start of a command line. `prepare` has commands to run in the new namespaces first."""
    require(may_unshare(), "this takes root, and user namespaces for other users")
    script = " && ".join([*(shlex.join(map(str, step)) for step in prepare), 'exec "$@"'])
    return ["unshare", *options, "sh", "-c", script, "sh"]


class Landlord(Daemon):
    """A daemon with the tenants `web` and `batch`, whose sockets are open to every user."""

    def __init__(self, *flags, **settings):
        super().__init__(*flags, **settings)
        self.web, self.batch = map(self.add_tenant, ("web", "batch"))

    def add_tenant(self, name):
        """What it returns can stand for the daemon in `Client`."""
        path = self.folder / name / "socket"
        self.command += ["--set", f"tenant={name}:{path}:0666"]
        return SimpleNamespace(folder=self.folder, socket=str(path))


def in_user_namespace(daemon, id_map):
    """Has the daemon start in a user namespace with that map, which may be empty."""
    wait_for_map = ["sh", "-c", f"until [ -e {daemon.folder}/mapped ]; do sleep 0.01; done"]
    daemon.command[:0] = unshare("--user", prepare=[wait_for_map])

    def start():
        with open(daemon.folder / "log", "w") as log:
            daemon.process = subprocess.Popen(daemon.command, env=daemon.env, stderr=log)
        process = Path(f"/proc/{daemon.process.pid}")
        eventually(lambda: os.readlink(process / "ns/user") != os.readlink("/proc/self/ns/user"))
        if id_map:
            (process / "uid_map").write_text(id_map)
            (process / "gid_map").write_text(id_map)
        (daemon.folder / "mapped").touch()
        eventually(lambda: "ready on" in daemon.log or daemon.process.poll() is not None)
        assert daemon.process.poll() is None, daemon.log
        return daemon

    daemon.start = start
    return daemon
