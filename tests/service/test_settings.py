"""Flags and the configuration file."""

import os
import re
import subprocess

import numpy as np
import pytest

from harness import ALARMS, BIN, Daemon
from service.wire import MIB, STATUS, Client, eventually, inline, pb


def gpureduced(folder, *flags):
    """Runs a daemon that should end by itself. Should it not, its socket is in `folder`."""
    command = [BIN / "gpureduced", "--socket", "socket", "--device", "cpu", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10)
    assert not ALARMS.search(done.stderr), done.stderr
    return done


BAD_FLAGS = {
    "--frobnicate": "unrecognized option",
    "--threads": "requires an argument",
    "stray": "unexpected argument 'stray'",
    "--device=tpu": "device is 'tpu', but must be auto, cpu or gpu",
    "--threads=0": "threads is '0', but must be a number from 1 to 1024",
    "--threads=2x": "threads is '2x'",
    "--set=threads": "threads is ''",
    "--set=colour=red": "there is no setting 'colour'",
    "--set=log-jobs=1": "must be no or yes",
    "--set=message-bytes=511K": "from 524288 to 1073741824",
    "--set=cache-bytes=-1": "from 0 to",
    "--set=cache-bytes=1MB": "cache-bytes is '1MB'",
    "--set=cache-bytes=16777216T": "cache-bytes is '16777216T'",
    "--set=cache-bytes=99999999999999999999": "cache-bytes is '9999",
    "--set=tenant=web": "must be NAME:PATH or NAME:PATH:MODE",
    "--set=tenant=web:here": "with an absolute path",
    "--set=tenant=:/x": "a tenant's name is 1 to 32 letters",
    "--set=tenant=a/b:/x": "a tenant's name is 1 to 32 letters",
    "--set=tenant=web:/x:rw": "the mode of tenant web is 'rw'",
    "--set=tenant=web:/" + "x" * 107: "has 108 bytes; the limit is 107",
    "--cache-dir=" + "x" * 5000: "cache-dir is too long",
}


@pytest.mark.parametrize("flag", BAD_FLAGS, ids=lambda flag: flag[:40])
def test_a_bad_flag(tmp_path, flag):
    done = gpureduced(tmp_path, flag)
    assert (done.returncode, done.stdout) == (os.EX_USAGE, "")
    assert BAD_FLAGS[flag] in done.stderr


BAD_FILES = {
    "threads = 2\n\ncolour = red\n": "config:3: there is no setting 'colour'",
    "# workers\nthreads = many\ndevice = tpu\n": "config:2: threads is 'many'",
    "threads 2\nthreads = many\n": "config:1: expected 'name = value'",
    "[gpu1]\nthreads = 2\n": "config:2: there are no sections",
    'cache-dir = "/var/x"\n': "config:1: write the value of cache-dir without quotes",
    "events-dir = here\n": "config:1: events-dir is 'here', but must be an absolute path",
    "cache-bytes = 1.5M\n": "a whole one, perhaps with K, M, G or T",
    "tenant = a:/x\ntenant = b:/x\n": "config:2: /x is already the socket of tenant a",
    "threads = 2\ncache-dir = /var\0/x\n": "config:2: expected 'name = value'",
    f"#{' ' * 9000}threads = 2\n": "config:1: expected 'name = value'",
}


@pytest.mark.parametrize("text", BAD_FILES, ids=lambda text: repr(text[:40]))
def test_a_bad_file_is_reported_with_its_line(tmp_path, text):
    (tmp_path / "config").write_text(text)
    done = gpureduced(tmp_path, "--config", "config")
    assert done.returncode == os.EX_CONFIG
    assert BAD_FILES[text] in done.stderr


@pytest.mark.parametrize(("path", "why"), [("missing", "No such file"), (".", "Is a directory")])
def test_a_file_that_cannot_be_read(tmp_path, path, why):
    done = gpureduced(tmp_path, "--config", path)
    assert done.returncode == os.EX_CONFIG
    assert f"cannot read {path}: {why}" in done.stderr


def test_a_variant_that_the_processor_lacks(tmp_path):
    done = gpureduced(tmp_path, "--set", "cpu-variant=altivec", "--check-config")
    assert done.returncode == os.EX_UNAVAILABLE
    assert "cannot run the cpu-variant 'altivec'" in done.stderr


def test_flags_override_the_file_wherever_they_stand(tmp_path):
    config = tmp_path / "config"
    config.write_bytes(
        b"\xef\xbb\xbf# a comment\r\nthreads = 5\r\n  message-bytes = 2M # why\r\nshared-bytes=4G"
    )
    with Daemon("--threads", "3", "--config", config) as daemon, Client(daemon) as client:
        assert client.ask(STATUS).daemon.cpu_threads == 3
        limits = client.limits()
    assert (limits["message-bytes"], limits["shared-bytes-per-user"]) == (2 * MIB, 3072 * MIB)


def test_a_line_can_hold_a_long_path(tmp_path):
    path = "a#b;c=d:" * 400
    (tmp_path / "config").write_text(f"threads: 2 ; why\n\tevents-dir = {path} # why\n")
    assert (
        "config:2: events-dir is 'a#b;c=d:a#b" in gpureduced(tmp_path, "--config", "config").stderr
    )
    (tmp_path / "config").write_text(f"events-dir = /{path}\n  threads = many\n")
    assert "config:2: threads is 'many'" in gpureduced(tmp_path, "--config", "config").stderr


def test_only_inihs_upstream_interface_is_used():
    """Debian's build also exports variables, for what are options of the compiler elsewhere."""
    symbols = subprocess.check_output(["nm", "--dynamic", BIN / "gpureduced"], text=True)
    assert set(re.findall(r"\bini_\w+", symbols)) == {"ini_parse_stream"}


def test_help_lists_every_limit_that_can_be_set(tmp_path, client):
    done = gpureduced(tmp_path, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert client.limits().keys() - done.stdout.split() == {"rank", "elements"}


def test_version(tmp_path, client):
    version = client.ask(STATUS).daemon.version
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert gpureduced(tmp_path, "--version").stdout == f"gpureduced {version}\n"


def test_log_jobs():
    with Daemon(log_jobs="yes") as daemon, Client(daemon) as client:
        client.run(pb.MAX, inline(np.ones((4, 5, 6), "f4")), axes=[-1, 0], tie=pb.LAST)
        line = "job op=max axes=0,2 x=f32/4,5,6/30,6,1 out=f32/5/1 tie=last\n"
        eventually(lambda: line in daemon.log)
