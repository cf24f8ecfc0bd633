"""Listing a prefix on S3, a range of keys at a time."""

import math
import os
from typing import NamedTuple

from regionmatch.index.errors import SourceError
from regionmatch.index.io import s3
from regionmatch.index.sources import objects, steps
from regionmatch.index.sources.archives import archive_steps
from regionmatch.index.sources.entries import Entries, ListedFile
from regionmatch.index.sources.locations import locate
from regionmatch.index.sources.lookup import look_up
from regionmatch.index.sources.rules import MARKER
from regionmatch.index.sources.steps import Finds, Step


class Objects(NamedTuple):
    """Lists the first objects whose URLs come `after` one and go `upto` another. "" sets no limit."""

    after: str = ""
    upto: str = ""

    def take(self, finds: Finds) -> list[Step]:
        rules = finds.rules
        top, place = rules.location, locate(rules.location, rules.roots)
        most = steps.TASK_NAMES if finds.room == math.inf else int(finds.room - finds.examined)
        found = objects.list_objects(place, most, self.after, self.upto)
        finds.examined += len(found) + 1
        if not found and self == Objects() and s3.split(place)[1]:
            raise SourceError(f"the source {place} does not exist: no object is there or below it; check the URL")
        if not found:
            return []
        urls, is_cut = [row[0] for row in found], len(found) == most
        # A store or a folder that reaches beyond these objects is above the first or the last of them.
        edges = [urls[0]] * bool(self.after) + [urls[-1]] * bool(is_cut or self.upto)
        beyond = {url[: at + 1] + MARKER for url in edges for at in range(len(place), len(url)) if url[at] == "/"}
        markers = [url for url in urls if url.endswith("/" + MARKER)] + list(look_up(sorted(beyond), ()))
        rules.stores |= {top + url[len(place) : -len(MARKER) - 1] for url in markers}
        if top in rules.stores:
            rules.passed.add(top)
            return []

        folders = {url.rpartition("/")[0] for url in urls} | {place}

        def marks_folder(url: str) -> bool:
            """Some tools mark a folder by an empty object that has the folder's name."""
            reaches_beyond = (is_cut or self.upto) and urls[-1] < url + "0"
            return url in folders or bool(reaches_beyond and _holds_file(url))

        rows: dict[str, list[ListedFile]] = {"image": [], "archive": []}
        for row in found:
            url, size = row[:2]
            key = top + url[len(place) :]
            folder, _, name = key.rpartition("/")
            if name and (size or not marks_folder(url)) and rules.reaches(folder, top):  # noqa: SIM102
                if kind := rules.kind(key, name):
                    rows[kind].append((key, *row[1:]))
        finds.entries.append(Entries.of(rows["image"]))
        return [*archive_steps(rows["archive"], rules), *(self._rest(place, urls[0], urls[-1]) if is_cut else ())]

    def _rest(self, place: str, first: str, last: str) -> list[Step]:
        """Ranges for the objects after `last`. Their names are unknown, so each is one character's worth wider."""
        shared = min(len(os.path.commonprefix([first, last])), len(last) - 1)  # noqa: RUF071 - by characters
        cuts = [last[:at] + chr(ord(last[at]) + 1) for at in range(shared, len(place), -1) if last[at] < "~"]
        cuts = [last, *(cut for cut in cuts if not self.upto or cut < self.upto)]
        return list(map(Objects, cuts, [*cuts[1:], self.upto]))


def _holds_file(url: str) -> bool:
    name, path = s3.split(url)
    return any(key == f"{path}/" or not key.endswith("/") for key in s3.bucket(name).children(path))
