"""The passes that the GPU would run for the benchmark's rows; see plans.c."""

import csv
import os
import re
import subprocess
from dataclasses import dataclass

from harness import BIN, simulator_environment

AS_LISTED, GROWN = 0, 1 << 30

# Their lanes read neighbouring single elements: the rows or columns begin at odd addresses.
BY_ELEMENTS = {
    "max-rows",
    "argmax-vocab",
    "argmin-classes",
    "softmax-vocab",
    "log-softmax-backward",
}


@dataclass(frozen=True)
class Pass:
    row: str
    strategy: str
    rows: int
    length: int
    chunks: int
    size: int  # of an input element
    blocks: int  # of the first slice
    sampled: int  # elements
    defines: str

    def __getitem__(self, name):
        """A numeric define; 0 if there is none."""
        return int((re.search(rf"-D{name}=(\d+)", self.defines) or "00")[1])

    @property
    def elements_per_thread(self):
        """Filler included."""
        return self["RUN"] * self["STEPS"] * self["WIDTH"] * self["ROUNDS"]

    @property
    def kind(self):
        return re.search(r"PASS_(\w+)", self.defines)[1].lower()

    @property
    def moves_packets(self):
        """Whether the pass is meant to move 16 bytes at a time."""
        return self.row not in BY_ELEMENTS

    @property
    def inputs(self):
        """Those that have a value of their own for each element, apart from a mask."""
        return 2 if self["Y_TYPE"] and not self.weighs else 1

    @property
    def weighs(self):
        return "-DFOLD=weighted_" in self.defines

    @property
    def maps_elements(self):
        return bool(self["PASS_NORMALIZE"] or self["PASS_APPLY"])


def passes(size, *options, tuning="", env=None):
    env = os.environ | simulator_environment("hip32") | {"GPU_TUNING": tuning} | (env or {})
    text = subprocess.check_output([BIN / "gpu_plans", *options, str(size)], env=env, text=True)
    return [
        Pass(**{name: Pass.__annotations__[name](value) for name, value in line.items()})
        for line in csv.DictReader(text.splitlines(), delimiter="\t")
    ]
