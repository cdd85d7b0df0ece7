"""Tensors that NumPy cannot describe: in the daemon's memory, or in a blocked layout."""

import math
import os
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import (
    Array,
    Shape,
    ShapeLike,
    SupportsDLPack,
    as_input,
    as_shape,
    integers,
    is_usable,
    memory_of,
    values_of,
)
from ._dtypes import DType, dtype_of, supported
from ._errors import InvalidError, LostError
from ._geometry import Geometry, Index
from ._session import Session, call

if TYPE_CHECKING:
    from ._native import _Operand, _Placed

Input: TypeAlias = "ArrayLike | SupportsDLPack | Tensor"

_WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "i64"}


class _Published:
    """A buffer that was opened by name, which a forked child opens again for itself."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._owner = os.getpid()
        self._buffer, self.geometry = self._open()

    def _open(self) -> tuple[_native.Buffer, Geometry]:
        buffer, geometry = call(lambda session: session.common.open(self._name))
        return buffer, Geometry(*geometry)

    def buffer(self) -> _native.Buffer:
        if self._owner != os.getpid():
            buffer, geometry = self._open()
            if geometry != self.geometry:
                raise LostError(f"another tensor has been published as {self._name}")
            self._buffer, self._owner = buffer, os.getpid()
        return self._buffer


class Tensor:
    """A view of resident memory, or of an array in a blocked layout.

    It can be any operand of any operator. Indexing, `transpose` and `reshape` give views, as in
    NumPy. The memory is freed with the last view.
    """

    def __init__(
        self,
        storage: _native.Buffer | _Published | Array,
        geometry: Geometry,
        ipc_handle: bytes | None = None,
    ) -> None:
        """Use `resident`, `resident_zeros`, `open_published` or `blocked`."""
        self._storage = storage
        self._geometry = geometry
        self.dtype: DType = geometry.dtype
        self.shape: Shape = geometry.shape
        self.layout: str | None = geometry.layout
        self.ipc_handle = ipc_handle
        """Of an exportable tensor: what `hipIpcOpenMemHandle` or `cuIpcOpenMemHandle` takes."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        layout = f" {self.layout}" if self.layout else ""
        return f"<gpureduce.Tensor {self.dtype} {self.shape}{layout}>"

    # ---- Views ----

    def _view(self, geometry: Geometry) -> Self:
        return type(self)(self._storage, geometry)

    def __getitem__(self, index: Index) -> Self:
        return self._view(self._geometry.select(index))

    def transpose(self, axes: ShapeLike | None = None) -> Self:
        order = tuple(reversed(range(self.ndim))) if axes is None else integers(axes)
        return self._view(self._geometry.permute(order))

    @property
    def T(self) -> Self:
        return self.transpose()

    def reshape(self, shape: ShapeLike) -> Self:
        """Never a copy, so the tensor must be row-major."""
        return self._view(self._geometry.reshape(integers(shape)))

    # ---- Copies. Each comes after the jobs submitted so far. ----

    def numpy(self) -> Array:
        """A row-major copy in this process."""
        array = np.empty(self.shape, self.dtype)
        call(self._copy, array, writes=False)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidError("a Tensor becomes an array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __setitem__(self, index: Index, values: Input) -> None:
        """Converts and broadcasts `values` as NumPy does."""
        target = self if index is Ellipsis else self[index]
        array = np.asarray(values_of(values), self.dtype)
        array = np.require(np.broadcast_to(array, target.shape), requirements=["C", "ALIGNED"])
        call(target._copy, array, writes=True)

    def _placed(self, geometry: Geometry | None = None) -> "_Placed":
        storage = self._storage
        memory = storage.buffer() if isinstance(storage, _Published) else storage
        return (memory, *(geometry or self._geometry))

    def _copy(self, session: Session, array: Array, *, writes: bool) -> None:
        storage = self._placed()[0]
        if isinstance(storage, _native.Buffer) and self._geometry.is_row_major:
            transfer = session.common.write if writes else session.common.read
            transfer(storage, self._geometry.offset, array)
            return

        # The maximum of one integer is that integer, so this job moves every bit as it is.
        word = min(self.dtype.itemsize, max(_WORDS))
        geometry = self._geometry._replace(type=_native.TYPES[_WORDS[word]])
        if (words := self.dtype.itemsize // word) > 1:
            strides = tuple(stride * words for stride in geometry.strides)
            geometry = geometry._replace(shape=(*self.shape, words), strides=(*strides, 1))
        theirs = self._placed(geometry)
        ours = (array.reshape(-1).view(geometry.dtype).reshape(geometry.shape), geometry.type)
        operands: dict[str, _Operand] = (
            {"x": ours, "out": theirs} if writes else {"x": theirs, "out": ours}
        )
        session.run((_native.OPERATORS["max"][0], (), operands, {}))


def resident_zeros(
    shape: ShapeLike,
    dtype: DTypeLike = float,
    *,
    layout: str | None = None,
    exportable: bool = False,
) -> Tensor:
    """A new tensor in the daemon's memory, which is the GPU's if it has one.

    `layout` is a oneDNN tag such as "nChw16c". An `exportable` tensor needs a GPU, and has an
    `ipc_handle` by which a process with a GPU context of its own can map it.
    """
    geometry = Geometry.packed(as_shape(shape), supported(dtype), layout)
    size = geometry.span()
    buffer, handle = call(lambda session: session.common.allocate(size, exportable))
    return Tensor(buffer, geometry, handle)


def resident(x: Input, *, layout: str | None = None, exportable: bool = False) -> Tensor:
    """A copy of `x` in the daemon's memory. See `resident_zeros`."""
    array = as_input(x)
    tensor = resident_zeros(array.shape, array.dtype, layout=layout, exportable=exportable)
    tensor[...] = array
    return tensor


def blocked(storage: Array | SupportsDLPack, shape: ShapeLike, layout: str) -> Tensor:
    """Views a contiguous array as a tensor of the logical `shape` in a oneDNN `layout`."""
    array = memory_of(storage)
    if array is None or not array.flags.c_contiguous or not is_usable(array) or not layout:
        raise InvalidError("a layout needs a tag, and a contiguous, aligned and native array")
    geometry = Geometry.packed(as_shape(shape), array.dtype, layout)
    if geometry.span() > array.nbytes:
        raise InvalidError(
            f"the layout takes {geometry.span()} bytes, but the array has {array.nbytes}"
        )
    return Tensor(array, geometry)


# ---- One read-only copy for many processes ----


class _PublishedFields(NamedTuple):
    name: str
    owner: int
    everyone: bool
    bytes: int
    dtype: DType
    shape: Shape
    layout: str | None


class Published(_PublishedFields):
    """An entry of `list_published`.

    `tenant` is the owner's name if that is a tenant. It is an attribute but no item of the tuple,
    because programs unpack seven items.
    """

    tenant = ""


def publish(name: str, x: Input, *, everyone: bool = False) -> Tensor:
    """Keeps `x` in the daemon under a name until `unpublish`, and opens it.

    A resident `x` is not copied, and all of its memory becomes read-only. With `everyone`, other
    users can open it as "USER/NAME".
    """
    if not isinstance(x, Tensor) or isinstance(x._storage, np.ndarray):
        x = resident(x, layout=x.layout if isinstance(x, Tensor) else None)
    placed = x._placed()
    call(lambda session: session.common.publish(name, placed, everyone))
    return open_published(name)


def open_published(name: str) -> Tensor:
    """This user's tensor "NAME", or another's "USER/NAME". It also works in a forked child."""
    published = _Published(name)
    return Tensor(published, published.geometry)


def unpublish(name: str) -> None:
    """Removes a name. Jobs already submitted finish; tensors that were opened by it are lost."""
    call(lambda session: session.common.remove(name))


def list_published() -> list[Published]:
    """This user's tensors and those for everyone, oldest first."""
    rows = call(lambda session: session.common.published())
    entries = []
    for name, owner, tenant, everyone, size, (number, shape, _, _, layout) in rows:
        entries.append(Published(name, owner, everyone, size, dtype_of(number), shape, layout))
        entries[-1].tenant = tenant
    return entries
