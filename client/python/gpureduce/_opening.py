"""One version of a published tensor, as this process has opened it."""

import os
from typing import TYPE_CHECKING

from . import _native
from ._errors import LostError
from ._geometry import Geometry
from ._session import call

if TYPE_CHECKING:
    from ._native import _Opened

_UNPICKLED = 0  # no process has this id


class Opening:
    """A buffer that was opened by name, which another process opens again for itself.

    It does so at the first use, whether it has inherited this object or unpickled it. A pool of
    workers would hang on an exception while it unpickles.
    """

    def __init__(self, name: str, opened: "_Opened", is_snapshot: bool = False) -> None:
        self._name = name
        self._owner = os.getpid()
        self.is_snapshot = is_snapshot
        self._buffer, geometry, self.version, self.series = opened
        self.geometry = Geometry(*geometry)
        self.is_outdated = False
        """Set when there has been a sign of a later version."""

    @classmethod
    def of(cls, name: str) -> "Opening":
        return cls(name, call(lambda session: session.common.open(name)))

    def __getstate__(self) -> object:
        return vars(self) | {"_buffer": None, "_owner": _UNPICKLED}

    @property
    def is_inherited(self) -> bool:
        return self._owner != os.getpid()

    def latest(self, *, snapshot: bool = False) -> "Opening":
        """A daemon that cannot replace tensors has only the version 0."""
        if self.is_inherited:
            found = self._in_child()
            return found.latest(snapshot=True) if snapshot else found
        if not self.version:
            return self
        opened = call(lambda session: session.common.reopen(self._buffer, snapshot))
        return Opening(self._name, opened, snapshot)

    def buffer(self) -> _native.Buffer:
        """Of this very version."""
        if self.is_inherited:
            found = self.latest(snapshot=self.is_snapshot)
            self.check_parts_fit(found)
            self._buffer, self.version, self.series = found._buffer, found.version, found.series
            self._owner = found._owner
        return self._buffer

    def check_parts_fit(self, other: "Opening") -> None:
        if self._owner == _UNPICKLED and other.series != self.series:
            raise LostError(f"this is a part of another tensor that was named {self._name}")
        is_replacement = other.series == self.series and other.version != self.version
        if is_replacement or other.geometry != self.geometry:
            self.is_outdated = True
            raise LostError(f"this is a part of a version of {self._name} that has been replaced")

    def _in_child(self) -> "Opening":
        """After a restart of the daemon, a child takes the same shape for the same tensor."""
        found = Opening.of(self._name)
        is_same_series = found.series and found.series == self.series
        if not is_same_series and found.geometry != self.geometry:
            raise LostError(f"another tensor has been published as {self._name}")
        return found
