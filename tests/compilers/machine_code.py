"""What a compiled kernel uses and does, read from the code that the daemon would load."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from typing import NamedTuple

from harness import require


class Usage(NamedTuple):
    registers: int
    scratch_bytes: int  # per thread: spills, and arrays that found no registers
    instructions: Counter
    longest_path: int = 0  # CUDA only

    def count(self, pattern):
        return sum(n for name, n in self.instructions.items() if re.fullmatch(pattern, name))


WIDE_LOAD = {"cuda": r"LDG\.E\.128.*", "hip": "global_load_dwordx4"}
WIDE_STORE = {"cuda": r"STG\.E\.128.*", "hip": "global_store_dwordx4"}
SCRATCH_ACCESS = {"cuda": r"(LDL|STL).*", "hip": r"(buffer|scratch)_(load|store).*"}


def output_of(tool, *options, code):
    folders = f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin:{os.environ['PATH']}"
    program = shutil.which(tool, path=folders)
    require(program, f"no {tool}")
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(code)
        return subprocess.check_output([program, *options, file.name], text=True, timeout=60)


SASS_LINE = re.compile(r"^(?:(\S+):|\s+/\*\w+\*/\s+(@!?U?P\w+ )?([A-Z][\w.]*)(.*);)$", re.M)


def longest_path(lines):
    """The most instructions that a thread runs on aligned data, with each loop taken once."""
    nowhere = (-1 << 30, 0)
    onward, from_label = nowhere, {}  # (16-byte accesses, instructions) from there to an exit
    for label, guard, name, operands in reversed(lines):
        if label:
            from_label[label] = onward
            continue
        if name == "EXIT" or name.startswith("BRA"):
            target = re.search(r"\((.*)\)", operands)
            taken = from_label.get(target[1], nowhere) if target else (0, 0)
            conditional = guard or "," in operands
            onward = max(taken, onward) if conditional else taken
        onward = (onward[0] + bool(re.match(r"(LD|ST)G\.E\.128", name)), onward[1] + 1)
    return onward[1]


def cuda_usage(code):
    text = output_of("nvdisasm", code=code)

    def attribute(name):
        return int(re.search(rf"EIATTR_{name}\b.*?index@.*?\.word\s+(\w+)", text, re.S)[1], 16)

    lines = SASS_LINE.findall(text[text.index("\n.text.gred_kernel:") :])
    instructions = Counter(name for _, _, name, _ in lines if name)
    return Usage(attribute("REGCOUNT"), attribute("FRAME_SIZE"), instructions, longest_path(lines))


def hip_usage(code):
    notes = output_of("llvm-readelf", "--notes", code=code)
    text = output_of("llvm-objdump", "--disassemble", "--mcpu=gfx90a", code=code)

    def note(name):
        return int(re.search(rf"\.{name}:\s+(\d+)", notes)[1])

    spilled = 4 * (note("vgpr_spill_count") + note("sgpr_spill_count"))
    names = re.findall(r"^\t(\w+)", text, re.M)
    instructions = Counter(name for name in names if name != "s_nop")
    return Usage(note("vgpr_count"), note("private_segment_fixed_size") + spilled, instructions)


def usage_of(vendor, code):
    return {"cuda": cuda_usage, "hip": hip_usage}[vendor](code)
