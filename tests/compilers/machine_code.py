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
    longest_path: tuple[str, ...] = ()  # CUDA only
    spilled_scalars: int = 0  # HIP only. They go to lanes of vector registers, not to memory.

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


# An H100's multiprocessor issues 128 threads' instructions in a cycle, but these units take fewer.
# So each of their instructions keeps its unit busy for several issue slots.
SLOW_UNITS = {
    "integer, compare and select": (
        2,
        "IADD3|IABS|IMNMX|VIMNMX|VIADDMNMX|LEA|LOP3|PLOP3|SHF|SGXT|PRMT|MOV|SEL|FSEL|FMNMX|ISETP|FSETP"
        "|FSET|P2R|R2P|F2FP|I2FP",
    ),
    "integer multiply": (2, "IMAD|VIADD"),
    "f64": (2, "DADD|DMUL|DFMA|DSETP"),
    "shuffle": (4, "SHFL"),
    "conversion and special function": (8, "F2F|F2I|I2F|FRND|MUFU|FLO|BREV|POPC"),
}


def count_on_unit(path, unit):
    return sum(bool(re.fullmatch(SLOW_UNITS[unit][1], name.split(".")[0])) for name in path)


def issue_slots(path):
    """What a path costs. The units work side by side, so it is the busiest one that counts."""
    busy = [slots * count_on_unit(path, unit) for unit, (slots, _) in SLOW_UNITS.items()]
    return max(len(path), *busy)


def longest_path(lines):
    """The most instructions that a thread runs on aligned data, with each loop taken once."""
    nowhere = (-1 << 30, 0, ())
    onward, from_label = nowhere, {}  # 16-byte accesses, length, names: from there to an exit
    for label, guard, name, operands in reversed(lines):
        if label:
            from_label[label] = onward
            continue
        if name == "EXIT" or name.startswith("BRA"):
            target = re.search(r"\((.*)\)", operands)
            taken = from_label.get(target[1], nowhere) if target else (0, 0, ())
            conditional = guard or "," in operands
            onward = max(taken, onward) if conditional else taken
        is_wide = bool(re.match(r"(LD|ST)G\.E\.128", name))
        onward = (onward[0] + is_wide, onward[1] + 1, (name, *onward[2]))
    return onward[2]


def cuda_usage(code):
    text = output_of("nvdisasm", code=code)

    def attribute(name):
        return int(re.search(rf"EIATTR_{name}\b.*?index@.*?\.word\s+(\w+)", text, re.S)[1], 16)

    lines = SASS_LINE.findall(text[text.index("\n.text.gred_kernel:") :])
    instructions = Counter(name for _, _, name, _ in lines if name)
    return Usage(attribute("REGCOUNT"), attribute("FRAME_SIZE"), instructions, longest_path(lines))


def hip_usage(code, architecture):
    """Debian's disassembler knows only the older architectures, so only gfx90a's code is read."""
    notes = output_of("llvm-readelf", "--notes", code=code)
    text = ""
    if architecture == "gfx90a":
        text = output_of("llvm-objdump", "--disassemble", "--mcpu=gfx90a", code=code)

    def note(name):
        return int(re.search(rf"\.{name}:\s+(\d+)", notes)[1])

    return Usage(
        note("vgpr_count"),
        note("private_segment_fixed_size") + 4 * note("vgpr_spill_count"),
        Counter(name for name in re.findall(r"^\t(\w+)", text, re.M) if name != "s_nop"),
        spilled_scalars=note("sgpr_spill_count"),
    )


def usage_of(architecture, code):
    return cuda_usage(code) if architecture.startswith("sm_") else hip_usage(code, architecture)
