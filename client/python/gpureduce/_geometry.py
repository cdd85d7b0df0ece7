"""Where the elements of a view lie in memory that NumPy cannot see."""

import math
import operator
from types import EllipsisType
from typing import NamedTuple, Self, SupportsIndex, TypeAlias

from . import _native
from ._arrays import Shape
from ._dtypes import NUMBERS, DType, dtype_of
from ._errors import InvalidError

_OneIndex: TypeAlias = SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = _OneIndex | tuple[_OneIndex, ...]


def _row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Geometry(NamedTuple):
    """As the extension takes and gives it."""

    type: int
    shape: Shape
    strides: Shape  # in elements
    offset: int  # in bytes
    layout: str | None

    @classmethod
    def packed(cls, shape: Shape, dtype: DType, layout: str | None = None) -> Self:
        return cls(NUMBERS[dtype], shape, _row_major(shape), 0, layout or None)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.type)

    @property
    def is_row_major(self) -> bool:
        return not self.layout and all(
            extent == 1 or stride == dense
            for extent, stride, dense in zip(
                self.shape, self.strides, _row_major(self.shape), strict=True
            )
        )

    def span(self) -> int:
        """In bytes, with the padding of the layout."""
        size = _native.span((None, *self))
        if size < 0:
            layout = f" and the layout {self.layout!r}" if self.layout else ""
            raise InvalidError(f"no tensor can have the shape {self.shape}{layout}")
        return size

    def _need_strides(self) -> None:
        if self.layout:
            raise InvalidError(f"a tensor of the layout {self.layout} has no views")

    def select(self, index: Index) -> Self:
        """NumPy's basic indexing."""
        self._need_strides()
        parts = list(index) if isinstance(index, tuple) else [index]
        ellipses = [at for at, part in enumerate(parts) if part is Ellipsis]
        spare = len(self.shape) + len(ellipses) - sum(part is not None for part in parts)
        if len(ellipses) > 1 or spare < 0:
            raise IndexError(f"too many indices for a tensor of the shape {self.shape}")
        at = ellipses[0] if ellipses else len(parts)
        parts[at : at + 1] = [slice(None)] * spare

        axes = zip(self.shape, self.strides, strict=True)
        kept, start = [], 0
        for part in parts:
            extent, stride = (1, 0) if part is None else next(axes)
            if part is None:
                kept.append((extent, stride))
            elif isinstance(part, slice):
                chosen = range(extent)[part]
                kept.append((len(chosen), stride * (chosen.step if len(chosen) > 1 else 1)))
                start += stride * chosen.start if chosen else 0
            elif isinstance(part, SupportsIndex) and not isinstance(part, bool):
                if not -extent <= operator.index(part) < extent:
                    raise IndexError(f"index {part} is out of range for an extent of {extent}")
                start += stride * (operator.index(part) % extent)
            else:
                raise IndexError("only integers, slices, None and ... make a view of a tensor")
        shape = tuple(extent for extent, _ in kept)
        return self._replace(
            shape=shape,
            strides=tuple(stride for _, stride in kept),
            offset=0 if 0 in shape else self.offset + start * self.dtype.itemsize,
        )

    def permute(self, axes: Shape) -> Self:
        self._need_strides()
        rank = len(self.shape)
        if sorted(axis + rank if axis < 0 else axis for axis in axes) != list(range(rank)):
            raise InvalidError(f"{axes} is not an order of {rank} axes")
        return self._replace(
            shape=tuple(self.shape[axis] for axis in axes),
            strides=tuple(self.strides[axis] for axis in axes),
        )

    def broadcast(self, shape: Shape) -> Self:
        """To a shape that allows it."""
        self._need_strides()
        own = zip(self.shape, self.strides, strict=True)
        strides = tuple(0 if extent == 1 else stride for extent, stride in own)
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(strides)) + strides)

    def reshape(self, asked: Shape) -> Self:
        count, known = math.prod(self.shape), -math.prod(asked)
        shape = asked
        if asked.count(-1) == 1 and known > 0:
            shape = tuple(count // known if extent == -1 else extent for extent in asked)
        if math.prod(shape) != count or min(shape, default=0) < 0:
            raise InvalidError(f"a tensor of the shape {self.shape} cannot take the shape {asked}")
        if not self.is_row_major:
            raise InvalidError("only a row-major tensor can be reshaped without a copy")
        return self._replace(shape=shape, strides=_row_major(shape))
