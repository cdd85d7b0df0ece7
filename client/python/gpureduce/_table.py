"""What the library's table says of each operator."""

import enum
from typing import NamedTuple

from . import _native
from ._dtypes import DTYPES, DType


class Stage(enum.Enum):
    """What an operator does last with a row, as `gred_stage` has it."""

    FINISH, SELECT, APPLY, ORDER, TALLY, MATCH = range(6)


class Traits(NamedTuple):
    number: int
    summary: str
    stage: Stage
    state: DType | None
    """The type of its partial states, if it has any."""
    shortest_piece: int
    """Merged states have the bits of one job if each stands for a power of two of at least this."""
    counts_indices: bool
    """Whether it takes `index_offset`."""


TRAITS = {
    name.replace("-", "_"): Traits(number, summary, Stage(stage), DTYPES.get(state), piece, counts)
    for name, (number, summary, stage, state, piece, counts) in _native.OPERATORS.items()
}
