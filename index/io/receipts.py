"""What a store keeps of a download, so that the next run can ask the server whether the image has changed."""

from typing import NamedTuple


class Receipt(NamedTuple):
    """A store holds its `text`.

    signed:   whether the URL held a secret, so that its key alone will not fetch it.
    modified: the server's Last-Modified in seconds since 1970, or 0.
    place:    a hash of the URL that answered, after any redirects. `etag` and `date` hold only there.
    etag:     the server's ETag, or "".
    date:     its Last-Modified as written, or "" if there is an ETag or the date cannot show a change.
    """

    signed: bool = False
    modified: int = 0
    place: str = ""
    etag: str = ""
    date: str = ""

    @property
    def text(self) -> str:
        return f"{self.signed:d}\t{self.modified}\t{self.place}\t{self.etag}\t{self.date}"

    @classmethod
    def parse(cls, text: str) -> "Receipt":
        if not text:
            return cls()
        signed, modified, place, etag, date = text.split("\t")
        return cls(signed == "1", int(modified), place, etag, date)
