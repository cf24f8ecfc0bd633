"""The errors that users meet. Each message is one line that names the cause and what to do."""

from collections.abc import Callable
from typing import NamedTuple

from regionmatch.index.redaction import redact


class Keyword(NamedTuple):
    """An argument that a message names, with any value that it suggests. The command shows it as a flag."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


class Error(Exception):
    """The base of every error that regionmatch raises on purpose.

    Its arguments are the pieces of its message: text, keywords, and other errors.
    """

    def __str__(self) -> str:
        return self.message(str)

    def message(self, spell: Callable[[Keyword], str]) -> str:
        """The message, with each keyword as `spell` writes it. A URL in it has no secrets."""
        pieces = (
            it.message(spell) if isinstance(it, Error) else spell(it) if isinstance(it, Keyword) else str(it)
            for it in self.args
        )
        return redact("".join(pieces))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class UsageError(Error, ValueError):
    """An argument that cannot be right, whatever the data."""


class ImageError(Error):
    """Bytes that are not a usable image."""


class TransparentError(ImageError):
    """An image, or a part of one, that has no visible pixel."""


class ReadError(Error):
    """A file whose bytes could not be fetched. Trying again may help."""


class SourceError(Error):
    """A source that is missing, empty, or could not be listed whole."""


class StoreError(Error):
    """A store that is missing, of another kind, or cannot be reached or written."""


class DamageError(StoreError):
    """A file of a store that has a wrong checksum or is confirmed absent. `file` names it, and `fault` says which."""

    file = ""
    fault = ""


class UnknownKeyError(Error, LookupError):
    """A key or id that the collection does not hold."""


class ConflictError(Error):
    """An id that a writer may not change, because its image came from another source."""


class ClusterError(Error):
    """A cluster that cannot be reached, or cannot do the job."""
