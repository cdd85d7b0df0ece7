"""Today's daemon takes a release's configuration file and flags, and they mean the same."""

import re
import subprocess

import pytest

from release.versions import run

pytestmark = pytest.mark.plain_build


def uncommented(text):
    return re.sub(r"^#(?=[a-z-]+ =)", "", text, flags=re.M)


def in_another_style(text):
    """Every liberty that the release's parser allows: indents, colons, comments and CRLF."""
    text = re.sub(r"^([a-z-]+) = (.+)", r"\t\1: \2  # why", uncommented(text), flags=re.M)
    return "\ufeff; A comment.\n" + text.replace("\n", "\r\n")


@pytest.fixture(params=[str, uncommented, in_another_style], ids=["shipped", "all", "restyled"])
def configuration(request, release, tmp_path):
    shipped = (release.prefix / "share/gpureduce/gpureduce.conf").read_text()
    path = tmp_path / "gpureduce.conf"
    path.write_text(request.param(shipped))
    return path


def test_the_configuration_file(release, today, configuration):
    def settings_in_force(version):
        # Flags override the places in the file, and the variant, which today's build may lack.
        daemon = version.daemon("--config", configuration, cpu_variant="")
        daemon.command += ["--set", f"events-dir={daemon.folder / 'events'}"]
        run(*daemon.command, "--check-config")
        with daemon:
            status = daemon.status()
        return status["limits"] | {"threads": status["cpu"]["threads"]}

    old, new = settings_in_force(release), settings_in_force(today)
    assert old.keys() <= new.keys()
    named = re.findall(r"^\s*([a-z-]+) ?[=:]", configuration.read_text(), re.M)
    for name in set(named) & old.keys():
        assert new[name] == old[name], name
    assert not named or (new["threads"], new["resident-bytes-per-user"]) == (8, 1 << 30)


def test_the_file_has_every_setting_of_the_release(release):
    """Otherwise the test above would miss one."""
    listed = run(release.build / "bin/gpureduced", "--help").partition("\nSettings:")[2].split()
    text = uncommented((release.prefix / "share/gpureduce/gpureduce.conf").read_text())
    assert sorted(re.findall(r"^([a-z-]+) =", text, re.M)) == sorted(listed)


# Each is followed by --check-config, so no daemon starts.
FLAGS = {
    "--socket s --device cpu --gpu-device 1 --threads 3 --cache-dir c --set log-jobs=yes": 0,
    "--help": 0,
    "--version": 0,
    "--config /dev/null": 0,
    "--config missing": 78,
    "--config wrong": 78,
    "--set no-such-setting=1": 64,
    "--threads many": 64,
    "--no-such-flag": 64,
}


def test_the_flags_of_the_daemon(release, today, tmp_path):
    (tmp_path / "wrong").write_text("threads = many\n")
    for version in release, today:
        for flags, code in FLAGS.items():
            command = [version.build / "bin/gpureduced", *flags.split(), "--check-config"]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
            assert done.returncode == code, (version.name, flags, done.stderr)

    documented = re.findall(r"--[a-z-]+", run(release.build / "bin/gpureduced", "--help"))
    assert set(documented) <= {"--check-config", *" ".join(FLAGS).split()}
