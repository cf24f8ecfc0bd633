"""The release's number. The package's metadata reads it from here."""

__version__ = "0.2.0"
