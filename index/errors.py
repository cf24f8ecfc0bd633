"""The errors that users meet. Each message is one line that names the cause and what to do."""


class Error(Exception):
    """The base of every error that regionmatch raises on purpose."""


class UsageError(Error, ValueError):
    """An argument that cannot be right, whatever the data."""


class ImageError(Error):
    """Bytes that are not a usable image."""


class ReadError(Error):
    """A file whose bytes could not be fetched. Trying again may help."""


class SourceError(Error):
    """A source that is missing, empty, or could not be listed whole."""


class StoreError(Error):
    """A store that is missing, of another kind, or cannot be reached or written."""


class DamageError(StoreError):
    """A file of a store that has a wrong checksum or is confirmed absent."""


class UnknownKeyError(Error, LookupError):
    """A key or id that the collection does not hold."""


class ClusterError(Error):
    """A cluster that cannot be reached, or cannot do the job."""
