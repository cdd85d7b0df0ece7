"""Tensors that NumPy cannot describe: in the daemon's memory, or in a blocked layout."""

import contextlib
import math
import operator
import warnings
from collections.abc import Callable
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
from ._errors import CopyWarning, Error, InvalidError, LimitError, NotFoundError, UnsupportedError
from ._geometry import Geometry, Index
from ._opening import Opening
from ._placement import after_local_jobs
from ._session import Session, call, repeats_its_parent
from ._table import TRAITS

if TYPE_CHECKING:
    from ._native import _Operand, _Placed, _Whole

Input: TypeAlias = "ArrayLike | SupportsDLPack | Tensor"

_WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "i64"}
_LARGE_BYTES = 1 << 20


class Tensor:
    """A view of resident memory, or of an array in a blocked layout.

    It can be any operand of any operator. Indexing, `transpose` and `reshape` give views, as in
    NumPy. The memory is freed with the last view.

    A tensor that was opened by name follows that name when it is replaced. Its views do not, and
    raise `LostError` from then on. Both are pickled as that name, without their data.
    """

    def __init__(
        self,
        storage: _native.Buffer | Opening | Array,
        geometry: Geometry,
        ipc_handle: bytes | None = None,
    ) -> None:
        """Use `resident`, `resident_zeros`, `open_published` or `blocked`."""
        self._state = storage, geometry  # one value, as other threads may read it during `refresh`
        self._follows = False
        self.ipc_handle = ipc_handle
        """Of an exportable tensor: what `hipIpcOpenMemHandle` or `cuIpcOpenMemHandle` takes."""

    @classmethod
    def _following(cls, opening: Opening) -> Self:
        tensor = cls(opening, opening.geometry)
        tensor._follows = opening.version != 0
        return tensor

    def _known(self) -> tuple[_native.Buffer | Opening | Array, Geometry]:
        """The state, as new as the latest job has shown it to be. Jobs tell of any failure."""
        storage = self._state[0]
        if self._follows and isinstance(storage, Opening) and storage.is_outdated:
            storage.is_outdated = False
            with contextlib.suppress(Error):
                self.refresh()
        return self._state

    @property
    def _storage(self) -> _native.Buffer | Opening | Array:
        return self._state[0]

    @property
    def _geometry(self) -> Geometry:
        return self._known()[1]

    @property
    def dtype(self) -> DType:
        return self._geometry.dtype

    @property
    def shape(self) -> Shape:
        return self._geometry.shape

    @property
    def layout(self) -> str | None:
        return self._geometry.layout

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

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> object:
        if isinstance(self._storage, _native.Buffer):
            raise UnsupportedError(
                "a resident tensor belongs to one process, and cannot be pickled; publish it, and "
                "pickle what gpureduce.publish returns"
            )
        return vars(self)

    # ---- Versions of a published tensor ----

    @property
    def version(self) -> int:
        """The version that `shape` belongs to, or 0 if the tensor was not opened by name.

        The next job may run on a later one, which its report names.
        """
        storage = self._known()[0]
        return storage.version if isinstance(storage, Opening) else 0

    @property
    def series(self) -> int:
        """The same for all versions, until the name is removed or the daemon stops."""
        storage = self._storage
        return storage.series if isinstance(storage, Opening) else 0

    def refresh(self) -> Self:
        """Asks for the latest version now, rather than learning of it from a job."""
        storage = self._storage
        if self._follows and isinstance(storage, Opening):
            latest = storage.latest()
            self._state = latest, latest.geometry
        return self

    def snapshot(self) -> "Tensor":
        """The latest version, which stays as it is when the name is replaced.

        It and its views keep that memory on the publisher's quota, so drop them soon.
        """
        storage, geometry = self._state
        if not isinstance(storage, Opening):
            raise InvalidError("only a tensor that was opened by name has snapshots")
        if storage.is_snapshot:
            return self
        latest = storage.latest(snapshot=True)
        if not self._follows:
            storage.check_parts_fit(latest)
            return Tensor(latest, geometry)
        self._notice(latest.version, latest.series)
        return Tensor(latest, latest.geometry)

    def _notice(self, version: int, series: int) -> None:
        storage = self._storage
        if isinstance(storage, Opening) and series == storage.series and version > storage.version:
            storage.is_outdated = True

    # ---- Views ----

    def _view(self, change: Callable[[Geometry], Geometry]) -> Self:
        storage, geometry = self._known()
        return type(self)(storage, change(geometry))

    def __getitem__(self, index: Index) -> Self:
        return self._view(lambda geometry: geometry.select(index))

    def transpose(self, axes: ShapeLike | None = None) -> Self:
        order = tuple(reversed(range(self.ndim))) if axes is None else integers(axes)
        return self._view(lambda geometry: geometry.permute(order))

    @property
    def T(self) -> Self:
        return self.transpose()

    def reshape(self, shape: ShapeLike) -> Self:
        """Never a copy, so the tensor must be row-major."""
        return self._view(lambda geometry: geometry.reshape(integers(shape)))

    # ---- Copies. Each comes after the jobs submitted so far. ----

    def numpy(self) -> Array:
        """A row-major copy in this process."""
        if isinstance(self._storage, Opening):
            with contextlib.suppress(LimitError):  # a snapshot needs a spare handle
                return self.snapshot()._read()
        return self._view(lambda geometry: geometry)._read()

    def _read(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        after_local_jobs([self._storage], {})
        call(self._copy, array, writes=False)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidError("a Tensor becomes an array only by a copy")
        size = self.size * self.dtype.itemsize
        if size >= _LARGE_BYTES and not isinstance(self._storage, np.ndarray):
            warnings.warn(
                f"NumPy is copying all {size / 2**20:.0f} MiB of a resident tensor out of the "
                "daemon. Operators such as gpureduce.vecdot and gpureduce.search read it where it "
                "is. If you want the copy, call its numpy().",
                CopyWarning,
                stacklevel=2,
            )
        return np.asarray(self.numpy(), dtype)

    def __setitem__(self, index: Index, values: Input) -> None:
        """Converts and broadcasts `values` as NumPy does."""
        target = self if index is Ellipsis else self[index]
        after_local_jobs([values], {})
        after_local_jobs([self._storage], {}, writes=True)
        array = np.asarray(values_of(_read_if_tensor(values)), self.dtype)
        array = np.require(np.broadcast_to(array, target.shape), requirements=["C", "ALIGNED"])
        call(target._copy, array, writes=True)

    def _placed(self, geometry: Geometry | None = None) -> "_Placed":
        storage, own = self._state
        memory = storage.buffer() if isinstance(storage, Opening) else storage
        return (memory, *(geometry or own))

    def _operand(self) -> "_Placed | _Whole":
        storage = self._storage
        if not self._follows or not isinstance(storage, Opening):
            return self._placed()
        if storage.is_inherited:
            return self.refresh()._operand()
        return (storage.buffer(), *storage.geometry, True)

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
        session.run((TRAITS["max"].number, (), operands, {}))


def _read_if_tensor(given: Input) -> Input:
    """For a copy that was asked for, and so needs no warning."""
    return given.numpy() if isinstance(given, Tensor) else given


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
    after_local_jobs([x], {})
    array = as_input(_read_if_tensor(x))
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

    `tenant` is the owner's name if that is a tenant. It, `version` and `series` are attributes but
    no items of the tuple, because programs unpack seven items.
    """

    tenant = ""
    version = 0
    series = 0


def publish(
    name: str,
    x: Input,
    *,
    everyone: bool = False,
    replace: bool = False,
    version: int | None = None,
) -> Tensor:
    """Keeps `x` in the daemon under a name until `unpublish`, and opens it.

    A resident `x` is not copied, and all of its memory becomes read-only. With `everyone`, other
    users can open it as "USER/NAME".

    With `replace`, it takes the place of the name's tensor in one step, if there is one. The
    result's `version` is the one that was made: the next, unless you choose a greater one.
    """
    if version is not None and not 0 < operator.index(version) < 1 << 63:
        raise InvalidError(f"version is {version}, but must be from 1 to 2^63 - 1")
    if repeats_its_parent():  # which has made this very call
        with contextlib.suppress(NotFoundError):
            return open_published(name)
    if not isinstance(x, Tensor) or isinstance(x._storage, np.ndarray):
        x = resident(x, layout=x.layout if isinstance(x, Tensor) else None)
    placed, number = x._placed(), version or 0
    opened = call(lambda session: session.common.publish(name, placed, everyone, replace, number))
    return Tensor._following(Opening(name, opened))


def open_published(name: str) -> Tensor:
    """This user's tensor "NAME", or another's "USER/NAME". It also works in a forked child."""
    return Tensor._following(Opening.of(name))


def unpublish(name: str) -> None:
    """Removes a name. Jobs already submitted finish; tensors that were opened by it are lost."""
    if not repeats_its_parent():
        call(lambda session: session.common.remove(name))


def list_published() -> list[Published]:
    """This user's tensors and those for everyone, oldest first."""
    rows = call(lambda session: session.common.published())
    entries = []
    for name, owner, tenant, everyone, size, (number, shape, _, _, layout), version, series in rows:
        entries.append(Published(name, owner, everyone, size, dtype_of(number), shape, layout))
        entries[-1].tenant, entries[-1].version, entries[-1].series = tenant, version, series
    return entries
