"""Reads the text of a PTX module into functions and statements. It knows no instruction."""

import re
from dataclasses import dataclass, field


class Refusal(Exception):
    """The module uses something whose meaning this translator does not know for certain."""


@dataclass(frozen=True)
class Variable:
    """A declaration such as `.shared .align 4 .b8 posted[32]` or `.reg .b32 %r<9>`."""

    space: str
    name: str
    size: int  # in bytes
    registers: int = 0  # `%r<9>` declares nine, from %r0 to %r8


@dataclass(frozen=True)
class Instruction:
    """Such as `@!%p1 ld.shared.v2.u32 {%r1, %r2}, [%r3+8]`."""

    guard: str  # "!%p1", or empty
    name: str  # "ld.shared.v2.u32"
    operands: tuple[str, ...]  # "{%r1, %r2}" and "[%r3+8]"


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Scope:
    """Statements in braces, whose declarations end with them."""

    statements: list = field(default_factory=list)


@dataclass(frozen=True)
class Function:
    name: str
    is_kernel: bool
    result: Variable | None
    parameters: list[Variable]
    most_threads: int
    body: Scope


@dataclass(frozen=True)
class Module:
    variables: list[Variable]
    functions: list[Function]


VARIABLE = re.compile(
    r"\.(?P<space>reg|param|shared|local|global)\s+(?:\.align\s+\d+\s+)?"
    r"\.(?:pred|[busf](?P<bits>\d+))\s+(?P<name>[%$\w]+)"
    r"(?:<(?P<registers>\d+)>|\[(?P<length>\d+)\])?(?:\s*=.*)?",
    re.S,
)
INSTRUCTION = re.compile(r"(?:@(?P<guard>!?%?\w+)\s+)?(?P<name>[a-z][\w.]*)(?P<rest>\s.*)?", re.S)
OPERAND = re.compile(r"\s*(\{[^}]*\}|\([^)]*\)|[^,\s][^,]*)")
BODY_ITEM = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[$\w]+):|(?P<statement>[^;]+);)")
MODULE_ITEM = re.compile(
    r"\s*(?:\.(?:version|target)\s.*|\.address_size\s+64"
    r"|(?:\.visible\s+)?\.(?P<kind>entry|func)\s+(?:\((?P<result>[^)]*)\))?\s*(?P<name>\w+)"
    r"\s*\((?P<parameters>[^)]*)\)(?P<tuning>[^{;]*)(?P<end>[{;])"
    r"|(?P<variable>[^;]+);)"
)


def parse_variable(text: str) -> Variable:
    found = VARIABLE.fullmatch(text.strip())
    if not found:
        raise Refusal(f"unknown declaration: {text.strip()}")
    size = int(found["bits"] or 8) // 8 * int(found["length"] or 1)
    return Variable(found["space"], found["name"], size, int(found["registers"] or 0))


def parse_instruction(text: str) -> Instruction:
    found = INSTRUCTION.fullmatch(text)
    if not found:
        raise Refusal(f"not an instruction: {text}")
    operands = tuple(operand.strip() for operand in OPERAND.findall(found["rest"] or ""))
    return Instruction(found["guard"] or "", found["name"], operands)


def parse_scope(text: str, at: int) -> tuple[Scope, int]:
    """Reads from just after an opening brace. Returns the scope, and where its text ends."""
    scope = Scope()
    while item := BODY_ITEM.match(text, at):
        at, statement = item.end(), item["statement"]
        if item["brace"] == "}":
            return scope, at
        if item["brace"]:
            inner, at = parse_scope(text, at)
            scope.statements.append(inner)
        elif item["label"]:
            scope.statements.append(Label(item["label"]))
        elif not statement.startswith("."):
            scope.statements.append(parse_instruction(statement.strip()))
        elif not statement.startswith(".pragma"):  # A pragma is only a hint to the assembler.
            scope.statements.append(parse_variable(statement))
    raise Refusal("a function does not end")


def parse_function(head: re.Match, body: Scope) -> Function:
    tuning = dict(re.findall(r"\.(\w+)\s+(\d+)", head["tuning"]))
    if unknown := tuning.keys() - {"maxntid", "minnctapersm"}:
        raise Refusal(f"unknown directive: .{unknown.pop()}")
    return Function(
        name=head["name"],
        is_kernel=head["kind"] == "entry",
        result=parse_variable(head["result"]) if head["result"] else None,
        parameters=[parse_variable(one) for one in head["parameters"].split(",") if one.strip()],
        most_threads=int(tuning.get("maxntid", 1024)),
        body=body,
    )


def parse(ptx: str) -> Module:
    text = re.sub(r"//.*", "", ptx).strip()
    module, at = Module([], []), 0
    while at < len(text):
        item = MODULE_ITEM.match(text, at)
        if not item:
            raise Refusal(f"cannot read on from: {text[at : at + 60].strip()}")
        at = item.end()
        # A function may be declared ahead, which says nothing that its definition does not.
        if item["end"] == "{":
            body, at = parse_scope(text, at)
            module.functions.append(parse_function(item, body))
        elif item["variable"]:
            module.variables.append(parse_variable(item["variable"]))
    return module
