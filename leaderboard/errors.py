"""Every failure that a caller or an operator is meant to see."""


class StartupError(Exception):
    """The server cannot start. The message names the step that failed and how to mend it."""


class DamagedData(Exception):
    """Stored bytes failed a checksum or do not parse, so they must not be served."""


class Problem(Exception):
    """A refused request. `code` is stable; `detail` names the field and what to do."""

    status = 500

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail

    def __reduce__(self) -> tuple[type["Problem"], tuple[str, str]]:
        """So that it can come back from a pool of processes."""
        return type(self), (self.code, self.detail)


class Malformed(Problem):
    status = 400


class Unauthorized(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class MethodNotAllowed(Problem):
    status = 405


class Conflict(Problem):
    status = 409


class TooLarge(Problem):
    status = 413


class Invalid(Problem):
    status = 422


class HeadersTooLarge(Problem):
    status = 431


class MemoryFull(Problem):
    status = 507


class Unavailable(Problem):
    """Try again later. The request changed nothing."""

    status = 503
    outcome = "refused"


class OutcomeUnknown(Unavailable):
    """The write may or may not have been committed."""

    outcome = "unknown"


class NodeStopped(Problem):
    """A node in the caller's own process has been closed, or has failed. A write under way may have counted."""
