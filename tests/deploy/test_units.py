"""The installed units, as systemd's own tools see them."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pytest

from deploy.support import install, run
from harness import ROOT, Daemon, require

SYSTEM_UNITS = [
    "gpureduce.service",
    "gpureduce.socket",
    "gpureduce@1.service",
    "gpureduce@1.socket",
    "gpureduce-nvidia.service",
    "gpureduce-tenant@web.socket",
    "gpureduce-publish@table.service",
]


def verify(folder, *arguments, **env):
    """systemd only warns of an unknown or malformed line, so any output is a failure."""
    env["SYSTEMD_UNIT_PATH"] = f"{folder}:"
    assert run("systemd-analyze", "verify", "--man=no", *arguments, env=env, cwd="/") == ""


def test_the_systems_units_verify(prefix):
    verify(prefix / "lib/systemd/system", *SYSTEM_UNITS)


def test_a_tenants_unit_names_its_socket_for_the_daemon(prefix):
    env = {"SYSTEMD_UNIT_PATH": f"{prefix}/lib/systemd/system:", "SYSTEMD_LOG_LEVEL": "debug"}
    dump = run("systemd-analyze", "verify", "--man=no", "gpureduce-tenant@my-app.socket", env=env)
    assert "FileDescriptorName: tenant=my-app\n" in dump and "Triggers: gpureduce.service" in dump
    assert "ListenStream: /run/gpureduce-tenants/my-app/mount/socket\n" in dump


def test_a_start_of_the_daemon_pulls_in_the_publishing_unit(prefix, tmp_path):
    units, unit = tmp_path / "etc/systemd/system", "gpureduce-publish@table.service"
    shutil.copytree(prefix / "lib/systemd/system", units)
    run("systemctl", "--root", tmp_path, "enable", unit)
    env = {"SYSTEMD_UNIT_PATH": f"{units}:", "SYSTEMD_LOG_LEVEL": "debug"}
    dump = run("systemd-analyze", "verify", "--man=no", "gpureduce.service", env=env)
    assert f"Installed new job {unit}/start" in dump
    assert f"BoundBy: {unit}" in dump and f"Before: {unit}" in dump


def test_the_commands_of_the_publishing_unit(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/gpureduce-publish@.service").read_text()
    file = tmp_path / "two words.npy"

    def execute(daemon, setting, rows):
        np.save(file, np.ones((rows, 2)))
        line = re.search(rf"^{setting}=(.*)", unit, re.M)[1].replace(
            "$OPTIONS", "--everyone --json"
        )
        words = [word.replace("%t/gpureduce", str(daemon.folder)) for word in shlex.split(line)]
        entry = json.loads(run(*({"%i": "table", "${FILE}": file}.get(w, w) for w in words)))
        return entry["name"], entry["shape"][0], entry["version"], entry["everyone"]

    for _ in range(2):
        with Daemon() as daemon:
            assert execute(daemon, "ExecStart", 3) == ("table", 3, 1, True)
            assert execute(daemon, "ExecReload", 5) == ("table", 5, 2, True)
            assert execute(daemon, "ExecStart", 4) == ("table", 4, 3, True)


def test_the_users_units_verify(prefix, tmp_path):
    units = ["gpureduce.service", "gpureduce.socket", "gpureduce-publish@table.service"]
    verify(prefix / "share/systemd/user", "--user", *units, XDG_RUNTIME_DIR=str(tmp_path))


@pytest.mark.parametrize("unit", ["gpureduce.service", "gpureduce@.service"])
def test_the_exposure_is_at_most_3(prefix, unit):
    report = run(
        "systemd-analyze", "security", "--offline=yes", prefix / "lib/systemd/system" / unit
    )
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 3.0


def test_the_user_is_made_with_the_gpus_groups(prefix, tmp_path):
    require(os.geteuid() == 0, "only root can give away the files of a new /etc")
    (tmp_path / "etc").mkdir()
    run("systemd-sysusers", "--root", tmp_path, prefix / "lib/sysusers.d/gpureduce.conf")
    assert re.search(r"^gpureduce:.*nologin$", (tmp_path / "etc/passwd").read_text(), re.M)
    groups = re.findall(r"^(\w+):.*:(.*)$", (tmp_path / "etc/group").read_text(), re.M)
    assert dict(groups) == {"gpureduce": "", "render": "gpureduce", "video": "gpureduce"}


def test_an_odd_relative_prefix(tmp_path):
    install("100% mine", cwd=tmp_path)
    verify(tmp_path / "100% mine/lib/systemd/system", "gpureduce.service")


@pytest.mark.parametrize(("prefix", "etc"), [("/usr", "/etc"), ("/usr/local/", "/usr/local/etc")])
def test_a_staged_install_names_the_final_paths_and_keeps_the_settings(tmp_path, prefix, etc):
    configuration = tmp_path / etc[1:] / "gpureduce/gpureduce.conf"
    install(prefix, env={"DESTDIR": str(tmp_path)})
    assert configuration.read_text() == (ROOT / "deploy/gpureduce.conf").read_text()

    unit = (tmp_path / prefix[1:] / "lib/systemd/system/gpureduce@.service").read_text()
    start = f'"{prefix.rstrip("/")}/bin/gpureduced" --config "{etc}/gpureduce/gpureduce.conf"'
    assert f"\nExecStart={start} --gpu-device %i\n" in unit

    configuration.write_text("threads = 3\n")
    install(prefix, env={"DESTDIR": str(tmp_path)})
    assert configuration.read_text() == "threads = 3\n"
