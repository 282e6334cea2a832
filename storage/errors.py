"""The one kind of error that is meant for a reader."""


class Error(Exception):
    """Something a person or an agent can put right. It is shown without a traceback."""

    code = "invalid"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.facts: dict[str, list[str]] = {}  # For a program, beside the words.

    def __reduce__(self) -> tuple[object, ...]:
        """Let an error of any subclass be pickled, whatever its `__init__` takes."""
        return Exception.__new__, (type(self), *self.args), vars(self)

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class NotFound(Error):
    code = "not_found"


class Denied(Error):
    code = "denied"


class Conflict(Error):
    """The request might be right at another time, but is not now."""

    code = "conflict"


class Unconfirmed(Conflict):
    """The request goes through if it is sent again with the field `confirm_with` set to true."""

    def __init__(self, message: str, hint: str, *, confirm_with: str) -> None:
        super().__init__(message, hint)
        self.facts = {"confirm_with": [confirm_with]}


class StoreError(Error):
    """The store cannot be read or written."""

    code = "store"


class DamagedStore(StoreError):
    """The store's file is corrupt."""


class Full(Error):
    """The store is at its quota."""

    code = "full"


def coded(
    code: str, message: str, hint: str = "", facts: dict[str, list[str]] | None = None
) -> Error:
    """Return an error that is known only by its code, as one from another process or actor is."""
    error = Error(message, hint)
    error.code = code
    error.facts = facts or {}
    return error


def explain(error: BaseException) -> str:
    """Describe any exception in one line that is safe to store."""
    if isinstance(error, Error):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        name = error.filename
        name = name.decode(errors="replace") if isinstance(name, bytes) else name
        text = f"{error.strerror}: {name}" if isinstance(name, str) else error.strerror
    else:
        text = f"{type(error).__name__}: {error}"
    return text.encode(errors="replace").decode()
