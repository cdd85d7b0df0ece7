"""Runs the tools of an operator, and reads the programs' --help."""

import os
import re
import shutil
import subprocess

from harness import BIN, BUILD, require


def run(*command, env=None, **options):
    """Returns standard output and error together. The command must succeed."""
    require(shutil.which(command[0]), f"{command[0]} is not installed")
    done = subprocess.run(
        command,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        check=False,
        **options,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def install(prefix, **options):
    run("cmake", "--install", BUILD, "--prefix", prefix, **options)


def help_of(program, *words):
    return run(BIN / program, *words, "--help")


def sections(text, heading):
    return "".join(re.findall(rf"^{heading}.*\n((?: .*\n)+)", text, re.M))


def options_in(text):
    return set(re.findall(r"(?<![-\w])--[a-z][-a-z]*", text))


def settings():
    return sections(help_of("gpureduced"), "Settings").split()


def operators():
    return sections(help_of("gpureduce"), "Operators").split()


def commands():
    return re.findall(r"^  (\S+)", sections(help_of("gpureduce"), "Commands"), re.M)
