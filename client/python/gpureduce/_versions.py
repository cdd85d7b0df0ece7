"""Calls on published tensors that are being replaced.

The daemon runs most jobs on the latest version by itself. A call that was described for an older
shape, and does not fit the new one, is described again on snapshots. Those cannot change, so the
second attempt is the last, however often the name is replaced.
"""

from collections.abc import Collection, Iterable
from typing import Any, TypeGuard

from ._errors import InvalidError, LostError
from ._opening import Opening
from ._tensors import Tensor


class NeedsSnapshots(Exception):
    """Never reaches the caller."""


MAY_BE_OUTDATED = InvalidError, LostError, NeedsSnapshots


def follows(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value._follows


def need_one_version(operands: Iterable[object]) -> None:
    """For a call whose description depends on what these hold, or on a view of them."""
    if any(map(follows, operands)):
        raise NeedsSnapshots


def is_published(value: object) -> bool:
    return isinstance(value, Tensor) and isinstance(value._storage, Opening)


def may_retry(failure: type[Exception], arguments: Collection[object]) -> bool:
    """A view that is lost stays so, but the next one is then taken of the latest version."""
    for value in arguments if failure is LostError else ():
        if isinstance(value, Tensor) and isinstance(storage := value._storage, Opening):
            storage.is_outdated = True
    return any(map(follows, arguments))


def with_snapshots(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Arguments that were opened by the same name get the same version."""
    by_series: dict[int, Tensor] = {}

    def steady(value: Any) -> Any:
        if not follows(value):
            return value
        snapshot = by_series.get(value.series)
        if snapshot is None:
            snapshot = by_series[value.series] = value.snapshot()
        value._notice(snapshot.version, snapshot.series)
        value._known()  # so that the next call fits at once
        return snapshot

    return tuple(map(steady, args)), {key: steady(value) for key, value in kwargs.items()}
