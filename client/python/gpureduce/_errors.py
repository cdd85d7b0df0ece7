"""One exception for each status of libgpureduce."""

from typing import ClassVar


class Error(Exception):
    """A failure of gpureduce. Its text is the daemon's, or the library's, sentence on the cause."""

    status: ClassVar[str] = "unknown"
    """The name of the C status."""


class InvalidError(Error, ValueError):
    """The request makes no sense. Nothing ran."""

    status = "invalid"


class UnsupportedError(Error, TypeError):
    """A type, or a feature, that the package or the daemon does not know."""

    status = "unsupported"


class LimitError(Error):
    """Past a limit or a quota, which the message names."""

    status = "limit"


class NoMemoryError(Error, MemoryError):
    """Host or device memory ran out. Only this request failed."""

    status = "no-memory"


class NoDeviceError(Error):
    """The device that was asked for cannot run the job."""

    status = "no-device"


class CompileError(Error):
    """The GPU compiler failed. The next job tries again."""

    status = "compile"


class DeviceError(Error):
    """The GPU failed, and the daemon is about to exit."""

    status = "device"


class SkippedError(Error):
    """The job has `follows`, and the one before it failed."""

    status = "skipped"


class ConnectError(Error, ConnectionError):
    """The socket is missing, refuses, or has an untrusted owner. Nothing was sent."""

    status = "connect"


class NoDaemonError(ConnectError):
    """No socket was named, and neither default socket exists."""

    status = "no-daemon"


class DisconnectedError(Error, ConnectionError):
    """The connection ended. The job may or may not have run; the next call connects anew."""

    status = "disconnected"


class ProtocolError(Error):
    """The other end sent something malformed."""

    status = "protocol"


class ForkedError(Error):
    """The tensor or future belongs to the parent of this process."""

    status = "forked"


class DeadlineError(Error):
    """The job's deadline passed. Its outputs may be partly written."""

    status = "deadline"


class LostError(Error):
    """The tensor went with a restart of the daemon, or with its name's removal or replacement."""

    status = "lost"


class DeniedError(Error, PermissionError):
    """Only the owner, or an administrator of the daemon, may do that."""

    status = "denied"


class NotFoundError(Error, LookupError):
    """Nothing that this user may see is published under the name."""

    status = "not-found"


class ExistsError(Error):
    """This user has already published something under the name."""

    status = "exists"


class Cancellation(Error):
    """Never raised: the future is cancelled instead."""

    status = "cancelled"


class CopyWarning(RuntimeWarning):
    """NumPy has read a large resident tensor into this process."""


_KINDS: list[type[Error]] = [*Error.__subclasses__(), NoDaemonError]
_BY_STATUS = {kind.status: kind for kind in _KINDS}


def error_for(status: str | None, message: bytes) -> Error:
    """Called by the extension. A status from a newer daemon has no name, and gives an `Error`."""
    return _BY_STATUS.get(status or "", Error)(message.decode(errors="replace"))
