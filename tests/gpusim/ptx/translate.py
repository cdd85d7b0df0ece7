"""Turns a PTX module on standard input into a C++ unit that the simulator can run.

Each PTX instruction becomes one C++ statement, and each register a 64-bit variable. For example,

    @%p1 add.rn.f32 %f3, %f1, 0f3F800000;

becomes

    if (reg_p[1]) { reg_f[3] = float_add<f32>(reg_f[1], 0x3F800000ull); }

On anything that it does not know, it names the cause on standard error and exits with 1.
"""

import re
import sys
from collections import ChainMap
from pathlib import Path

from arithmetic import function_for
from syntax import Function, Instruction, Label, Module, Refusal, Scope, Variable, parse

HERE = Path(__file__).parent
HEADERS = [HERE.parent / "abi.h", HERE / "arithmetic.hpp", HERE / "memory.hpp"]

SPECIAL_REGISTERS = {
    "%tid.x": "gpusim->thread_index.x",
    "%ntid.x": "gpusim->block_size.x",
    "%ctaid.x": "gpusim->block_index.x",
    "%nctaid.x": "gpusim->grid_size.x",
}
SPACES = "global|shared|local|param"
ACCESS = re.compile(rf"(ld|st)(?:\.({SPACES}))?(?:\.v([24]))?\.([busf](?:8|16|32|64))")
ATOMIC = re.compile(r"(?:atom|red)(?:\.(global|shared))?\.(add|max)\.(u32|u64)")
ADDRESS = re.compile(r"\[([%$\w]+)(?:\+(-?\d+))?\]")
CONVERT_ADDRESS = re.compile(rf"cvta(\.to)?\.({SPACES})\.u64")


def members(operand: str) -> list[str]:
    """Of `{a, b}` or `(a, b)`. Any other operand is its own only member."""
    return re.findall(r"[^{}(),\s]+", operand)


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


class Translator:
    def __init__(self) -> None:
        # The C++ for each name in scope. That of a variable in memory is its address.
        self.names = ChainMap(dict(SPECIAL_REGISTERS))
        self.arguments: set[str] = set()  # of calls: C++ objects, which have no address
        self.sizes: dict[str, list[int]] = {"shared": [], "local": [], "param": []}

    # ---- Operands and declarations ----

    def value(self, operand: str) -> str:
        if found := re.fullmatch(r"0[fd]([0-9A-Fa-f]+)", operand):
            return f"0x{found[1]}ull"
        if re.fullmatch(r"-?(0x[0-9A-Fa-f]+|\d+)U?", operand):
            return f"{operand.rstrip('U')}ull"
        if operand.startswith("!"):
            return f"!{self.value(operand[1:])}"
        if operand not in self.names:
            raise Refusal(f"unknown operand: {operand}")
        return self.names[operand]

    def place_in_memory(self, variable: Variable) -> None:
        self.names[variable.name] = f"address_of_variable({len(self.sizes[variable.space])})"
        self.sizes[variable.space].append(variable.size)

    def declare_argument(self, variable: Variable) -> str:
        self.names[variable.name] = name = identifier(variable.name)
        self.arguments.add(variable.name)
        return f"argument<{variable.size}> {name}"

    def declare(self, variable: Variable) -> str:
        name = "reg" + identifier(variable.name)
        if variable.registers:
            for number in range(variable.registers):
                self.names[f"{variable.name}{number}"] = f"{name}[{number}]"
            return f"u64 {name}[{variable.registers}];"
        if variable.space == "reg":
            self.names[variable.name] = name
            return f"u64 {name};"
        if variable.space == "param":
            return f"{self.declare_argument(variable)};"
        # NVRTC declares a global for each constant of the source. Any use of one is refused.
        if variable.space != "global":
            self.place_in_memory(variable)
        return ""

    # ---- Instructions ----

    def access(self, form: re.Match, operands: tuple[str, ...]) -> str:
        verb, space, count, element = form.groups()
        registers, address = operands if verb == "ld" else reversed(operands)
        values, count = [self.value(one) for one in members(registers)], int(count or 1)
        found = ADDRESS.fullmatch(address)
        if not found or len(values) != count:
            raise Refusal(f"unknown operands of {form[0]}: {', '.join(operands)}")

        base, offset = self.value(found[1]), found[2] or 0
        if found[1] in self.arguments:
            place = f"{base}.bytes + {offset}"
        else:
            place = f"place{{thread, {(space or 'generic').upper()}, {base} + {offset}}}"
        if verb == "st":
            return f"store<{element}, {count}>({place}, {{{', '.join(values)}}});"
        moves = "".join(f"{value} = got.at[{i}]; " for i, value in enumerate(values))
        return f"{{ auto got = load<{element}, {count}>({place}); {moves}}}"

    def atomic(self, form: re.Match, operands: tuple[str, ...]) -> str:
        space, operation, element = form.groups()
        *result, address, operand = operands
        found = ADDRESS.fullmatch(address)
        if not found:
            raise Refusal(f"unknown operands of {form[0]}: {', '.join(operands)}")

        address = f"{self.value(found[1])} + {found[2] or 0}"
        place = f"place{{thread, {(space or 'generic').upper()}, {address}}}"
        function = function_for(f"{operation}.{element}")
        assignment = f"{self.value(result[0])} = " if result else ""
        return f"{assignment}update<{element}>({place}, {function}, {self.value(operand)});"

    def pack_or_unpack(self, bits: int, to: str, source: str) -> str:
        """`mov.b64 whole, {low, high}`, or the other way round."""
        parts = members(to if to.startswith("{") else source)
        width = bits // len(parts)
        if source.startswith("{"):
            fields = (f"(u64)(u{width}){self.value(p)} << {i * width}" for i, p in enumerate(parts))
            return f"{self.value(to)} = {' | '.join(fields)};"
        return " ".join(
            f"{self.value(part)} = (u{width})({self.value(source)} >> {i * width});"
            for i, part in enumerate(parts)
            if part != "_"
        )

    def shuffle(self, to: str, value: str, distance: str, clamp: str, mask: str) -> str:
        result, _, in_range = to.partition("|")
        operands = ", ".join(map(self.value, (value, distance, clamp, mask)))
        flag = f" {self.value(in_range)} = 1;" if in_range else ""
        return f"{self.value(result)} = butterfly({operands});{flag}"

    def call(self, *operands: str) -> str:
        *result, function, arguments = operands
        assignment = f"{self.value(members(result[0])[0])} = " if result else ""
        values = ["thread", *map(self.value, members(arguments))]
        return f"{assignment}{self.value(function)}({', '.join(values)});"

    def effect(self, name: str, operands: tuple[str, ...]) -> str:
        if name == "ret":
            return "goto end;"
        if name in ("bra", "bra.uni"):
            return f"goto {identifier(operands[0])};"
        if name in ("call", "call.uni"):
            return self.call(*operands)
        if name in ("bar.sync", "barrier.sync") and operands == ("0",):
            return "barrier(thread);"
        if name == "shfl.sync.bfly.b32":
            return self.shuffle(*operands)
        if form := ACCESS.fullmatch(name):
            return self.access(form, operands)
        if form := ATOMIC.fullmatch(name):
            return self.atomic(form, operands)
        if form := CONVERT_ADDRESS.fullmatch(name):
            to, source = map(self.value, operands)
            return f"{to} = {source} {'-' if form[1] else '+'} window_of({form[2].upper()});"
        if name in ("mov.b32", "mov.b64") and "{" in "".join(operands):
            return self.pack_or_unpack(int(name[-2:]), *operands)
        if function := function_for(name):
            to, *sources = map(self.value, operands)
            return f"{to} = {function}({', '.join(sources)});"
        raise Refusal(f"unknown instruction: {name} {', '.join(operands)}")

    def statement(self, statement: Instruction | Label | Scope | Variable) -> str:
        match statement:
            case Instruction("", name, operands):
                return self.effect(name, operands)
            case Instruction(guard, name, operands):
                return f"if ({self.value(guard)}) {{ {self.effect(name, operands)} }}"
            case Label(name):
                return f"{identifier(name)}:;"
            case Scope(statements):
                self.names = self.names.new_child()
                lines = [self.statement(one) for one in statements]
                self.names = self.names.parents
                return "\n".join(["{", *lines, "}"])
            case Variable():
                return self.declare(statement)

    # ---- Functions and the module ----

    def function(self, function: Function) -> str:
        self.names[function.name] = name = f"function_{function.name}"
        parameters = ["thread_state &thread"]
        if function.is_kernel:
            self.place_in_memory(function.parameters[0])
        else:
            parameters += map(self.declare_argument, function.parameters)
        result = function.result
        return "\n".join(
            [
                f"static auto {name}({', '.join(parameters)}) {{",
                f"{self.declare_argument(result)};" if result else "",
                self.statement(function.body),
                f"end: return {self.value(result.name) if result else ''};",
                "}",
            ]
        )

    def module(self, module: Module) -> str:
        kernels = [function for function in module.functions if function.is_kernel]
        if len(kernels) != 1 or len(kernels[0].parameters) != 1:
            raise Refusal("a module must have one kernel, with one parameter")
        for variable in module.variables:
            if variable.space not in ("shared", "global"):
                raise Refusal(f"unknown declaration outside a function: {variable.name}")
            self.declare(variable)
        kernel_last = sorted(module.functions, key=lambda function: function.is_kernel)
        functions = [self.function(function) for function in kernel_last]
        layouts = [
            f"#define {space.upper()}_SIZES {''.join(f'{size}, ' for size in sizes)}"
            for space, sizes in self.sizes.items()
        ]
        entry = f"PTX_ENTRY({kernels[0].name}, {kernels[0].most_threads})"
        return "\n".join([*layouts, *map(Path.read_text, HEADERS), *functions, entry, ""])


def translate(ptx: str) -> str:
    return Translator().module(parse(ptx))


if __name__ == "__main__":
    try:
        sys.stdout.write(translate(sys.stdin.read()))
    except Refusal as refusal:
        sys.exit(str(refusal))
