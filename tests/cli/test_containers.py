"""The command line in user, mount and PID namespaces, and tenants as an administrator sees them."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from cli.support import Cli, Stranger, run, running
from harness import Daemon
from service.namespaces import Landlord, unshare
from service.wire import ALICE, BOB, Client

X = np.float32([1, 2, 3])
SYSTEM = "/run/gpureduce"


class Container(Stranger):
    """A rootless container of that user. It has `source` at `target`, and names no socket."""

    def __init__(self, daemon, source, target=SYSTEM, user=ALICE, inside=0):
        super().__init__(daemon)
        self.user = user
        self.env = self.env | {"GPUREDUCE_SOCKET": "", "XDG_RUNTIME_DIR": "/run/user"}
        steps = [
            ["mount", "-t", "tmpfs", "tmpfs", "/run"],
            ["mkdir", "-p", "-m", "755", SYSTEM, "/run/user/gpureduce"],
            ["true" if Path(source).is_dir() else "touch", target],
            ["mount", "--bind", "-o", "ro", source, target],
        ]
        self.start = unshare(
            "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", prepare=steps
        )
        if inside:
            self.start += ["unshare", f"--map-user={inside}"]

    def __call__(self, *arguments, check=True):
        command = [*self.start, self.folder / "gpureduce", *self.words(arguments)]
        identity = {"user": self.user, "group": self.user, "extra_groups": []}
        done = run(command, self.env, cwd=self.folder, **identity)
        assert not check or done.returncode == 0, done.stderr
        return done


def test_containers_of_one_user_are_different_tenants(tmp_path):
    with Landlord() as daemon:
        web, batch = (Container(daemon, daemon.folder / name) for name in ("web", "batch"))
        also_web = Container(daemon, daemon.folder / "web", user=BOB, inside=1000)
        assert web.json("tensors", "put", "w", X)["tenant"] == "web"
        web("tensors", "put", "open", X, "--everyone")

        assert also_web.values("sum", "@w") == 6 and "\n@w " in also_web("tensors").stdout
        batch.refusal(66, "sum", "@w")
        batch.refusal(66, "sum", "@tenant:web/w")
        assert batch.values("sum", "@tenant:web/open") == 6
        assert "\n@tenant:web/open " in batch("tensors").stdout
        batch.refusal(77, "tensors", "remove", "tenant:web/open")
        Cli(daemon, tmp_path)("tensors", "remove", "tenant:web/w")

        daemon.stop()
        daemon.start()
        assert web.values("sum", X) == 6


def test_a_container_of_root_is_no_administrator():
    with Landlord() as daemon, Client(daemon), Client(daemon.batch):
        web = Container(daemon, daemon.folder / "web", user=0)
        status = web.json("status")
        assert (status["tenant"], status["administrator"], status["clients"]) == ("web", False, [])
        assert "\nTenant: web\n" in web("status").stdout
        web.refusal(77, "watch")


def test_an_administrator_sees_the_tenants_names(tmp_path):
    with Landlord() as daemon:
        cli = Cli(daemon, tmp_path)
        with running(cli, "watch") as watch:
            watch.json_until(lambda line: line["kind"] == "watching")
            with Client(daemon.web) as web, Client(daemon.batch):
                web.allocate(1000)
                web.assert_alive()
                job = watch.json_until(lambda line: line["kind"] == "job")[-1]
                assert (job["tenant"], job["user"]) == ("web", "tenant:web")

                top = ["top", "--count", 1, "--interval", 0.1]
                for command in ["status"], top:
                    ours = [
                        one for one in cli.json(*command)["clients"] if one["pid"] == os.getpid()
                    ]
                    assert sorted(one["tenant"] for one in ours) == ["batch", "web"]
                    assert re.search(rf" {os.getpid()} +tenant:web ", cli(*command).stdout)
                metrics = cli("metrics").stdout
    for name, held in ("web", 1000), ("batch", 0):
        assert f'user="tenant:{name}",tenant="{name}"}} {held}\n' in metrics


@pytest.mark.parametrize("mounted", ["folder", "socket"])
@pytest.mark.parametrize("inside", [0, 1000])
def test_a_container_finds_the_systems_socket(mounted, inside):
    with Daemon() as daemon:
        mount = [daemon.folder] if mounted == "folder" else [daemon.socket, f"{SYSTEM}/socket"]
        container = Container(daemon, *mount, inside=inside)
        assert container.json("tensors", "put", "x", X)["uid"] == ALICE
        assert "\n@x " in container("tensors").stdout
        assert container.json("status")["clients"] == []


@pytest.mark.parametrize(
    ("target", "mode", "inside"), [(SYSTEM, 0o777, 0), ("/run/user/gpureduce", 0o755, 65534)]
)
def test_an_unmapped_daemon_is_not_trusted_where_anyone_could_have_put_it(target, mode, inside):
    with Daemon() as daemon:
        container = Container(daemon, daemon.folder, target, inside=inside)
        daemon.folder.chmod(mode)
        assert "name the socket if you trust it" in container.refusal(69, "status")
        container("status", "--socket", f"{target}/socket")
