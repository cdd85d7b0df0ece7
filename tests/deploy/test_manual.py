"""The sample configuration and the man pages keep in step with the programs."""

import re

import pytest

from deploy.manager import Service
from deploy.support import commands, help_of, operators, options_in, run, settings
from harness import BIN, ROOT, require
from service.wire import Client

pytestmark = pytest.mark.plain_build

PAGES = ["gpureduce.1", "gpureduced.8", "gpureduce.conf.5"]
SAMPLE = (ROOT / "deploy/gpureduce.conf").read_text()
SAMPLE_LINES = re.findall(r"^#([-a-z]+) = ?(.*)$", SAMPLE, re.M)


def source_of(page):
    return (ROOT / "deploy/man" / f"{page}.scd").read_text()


def entries_of(page):
    """The bold words in the lines that head an indented paragraph."""
    heads = "\n".join(re.findall(r"^(\*.*)\n\t", source_of(page), re.M))
    return re.findall(r"\*([-a-z]+)\*(?: \((\w+)\))?", heads)


def defaults_in_the_man_page():
    return {name: value for name, value in entries_of("gpureduce.conf.5") if value}


def number(text):
    return int(text[:-1]) << 10 * "_KMGT".index(text[-1]) if text[-1] in "KMGT" else int(text)


def test_the_sample_and_the_man_page_have_each_setting_once():
    assert sorted(name for name, _ in SAMPLE_LINES) == sorted(settings())
    assert sorted(name for name, _ in entries_of("gpureduce.conf.5")) == sorted(settings())


@pytest.mark.parametrize("source", ["man page", "sample"])
def test_stating_the_documented_defaults_changes_nothing(source):
    """A reload would report the change of a fixed setting, and the status that of a limit."""
    stated = defaults_in_the_man_page()
    if source == "sample":
        stated = {name: value for name, value in SAMPLE_LINES if name in stated}
    assert len(stated) > 20

    service = Service()
    service.command = [BIN / "gpureduced", "--config", service.configuration, "--device", "cpu"]
    service.configuration.write_text(SAMPLE)
    with service, Client(service) as client:
        limits = client.limits()
        logged = service.reload("".join(f"{name} = {value}\n" for name, value in stated.items()))
        assert len(logged) == 1 and "reloaded the settings" in logged[0], logged
        assert client.limits() == limits


def test_every_line_of_the_sample_works_without_its_hash(tmp_path):
    (tmp_path / "all.conf").write_text(re.sub(r"^#(?=[-a-z]+ =)", "", SAMPLE, flags=re.M))
    run(BIN / "gpureduced", "--config", tmp_path / "all.conf", "--check-config")


def test_the_man_page_says_what_a_reload_changes():
    said = re.search(
        r"A reload changes the limits and (.*?)\. ", source_of("gpureduce.conf.5"), re.S
    )
    others = {"device": "gpu", "gpu-runtime": "hip", "gpu-self-check": "no", "log-jobs": "yes"}
    others |= {"gpu-tuning": "block=128", "gpu-slice-elements": "5M", "gpu-wait": "spin"}
    others |= {"single-user": "yes"}

    def changed(name, value):
        return others.get(name) or (number(value) + 1 if value[0].isdigit() else f"{value}-")

    # A flag would hide a change in the file.
    service = Service()
    service.command = [BIN / "gpureduced", "--config", service.configuration]
    service.configuration.write_text("device = cpu\n")
    with service, Client(service) as client:
        logged = service.reload("".join(f"{n} = {changed(n, v)}\n" for n, v in SAMPLE_LINES))
        fixed = set(re.findall(r"the change of (\S+) needs", "\n".join(logged)))
        live = {*re.findall(r"\*(\S+)\*", said[1]), *client.limits()}
    assert fixed == set(settings()) - live, logged


def test_the_daemons_page_has_its_options():
    documented = {name for name, _ in entries_of("gpureduced.8") if name.startswith("--")}
    assert documented == options_in(help_of("gpureduced"))


def test_the_command_lines_page_has_its_words():
    page = source_of("gpureduce.1")
    helps = "".join(help_of("gpureduce", word) for word in ["sum", *commands()])
    assert options_in(page) == options_in(re.sub("gpureduced .*", "", helps))
    assert set(operators()) <= set(re.findall(r"\*([-a-z]+)\*", page))
    assert set(commands()) <= {name for name, _ in entries_of("gpureduce.1")}


@pytest.mark.parametrize("page", PAGES)
def test_an_installed_page_is_found_and_renders(prefix, page):
    require((prefix / "share/man").exists(), "the build found no scdoc")
    name, section = page.rsplit(".", 1)
    env = {"MANPATH": str(prefix / "share/man"), "MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    text = run("man", "--warnings", section, name, env=env)
    assert text.lower().startswith(f"{name}({section})") and "SEE ALSO" in text
    assert "warning" not in text and "*" not in text
