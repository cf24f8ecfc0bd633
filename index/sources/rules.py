"""Which names in a source are images, and which are passed over."""

import copy
import os
import re
from collections import Counter
from collections.abc import Sequence

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.sources.locations import Roots, composed, normalise, own_home, under

IMAGE_EXTENSIONS = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .gif .bmp .avif .heic .heif .hif".split()  # noqa: SIM905
)
ZIP_EXTENSIONS = (".zip", ".cbz")
ARCHIVE_EXTENSIONS = (".tar", *ZIP_EXTENSIONS)
MARKER = "regionmatch.json"
"""The file that makes a folder a store. A listing passes over such a folder."""
UPLOADS = "regionmatch-uploads"
"""The folder in which a writer keeps uploads. A listing passes over it, since it is a source of its own."""
_SYSTEM_FOLDERS = frozenset(
    "@eadir|#recycle|#snapshot|@recycle|@recently-snapshot|$recycle.bin|system volume information|"  # noqa: SIM905
    "lost+found|__macosx".split("|")
)
# A Mac shows these folders as files. It forbids listing them, and they are mostly an app's own previews.
_PHOTO_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", ".migratedaplibrary")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def extension(name: str) -> str:
    """The lower-case extension of a file's name, with its dot, or ""."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot >= 0 else ""


def is_hidden(name: str) -> bool:
    """Whether a folder of this name is passed over, as a hidden one, a system's own, uploads, or a photo library."""
    dotted = name.startswith(".") and name not in (".", "..")
    return dotted or name == UPLOADS or name.lower() in _SYSTEM_FOLDERS or name.lower().endswith(_PHOTO_LIBRARIES)


class Rules:
    """Decides on the names in one source, and notes what it leaves out."""

    def __init__(self, location: str, exclude: Sequence[str], roots: Roots, store: str) -> None:
        self.location, self.roots, self.store, self.home = location, roots, store, own_home()
        self.stores = {store}
        self.ignored: Counter[str] = Counter()
        self.passed: set[str] = set()
        globs = [exclude] if isinstance(exclude, str) else exclude
        patterns = [pattern for glob in globs if glob for pattern in self._patterns(glob)]
        self._excluded = re.compile("|".join(patterns), re.DOTALL).search if patterns else None
        self._folders: dict[str, bool] = {}

    def anew(self) -> "Rules":
        """The same rules, with nothing noted."""
        rules = copy.copy(self)
        rules.stores, rules.ignored, rules.passed, rules._folders = {self.store}, Counter(), set(), {}
        return rules

    def _patterns(self, glob: str) -> list[str]:
        """Expressions that find a glob in a path such as "/a/b.jpg", which is taken from the source."""
        end = "/" if glob.endswith("/") else "(?:/|$)"
        start = "^/" if glob.startswith(("/", "./")) else "(?:^|/)"
        patterns = [start + _translate(glob.removeprefix("./").strip("/")) + end]
        if "/" in glob and (whole := normalise(glob, self.roots)).startswith(self.location + "/"):
            inside = whole[len(self.location) :]  # A shell completes paths from the working folder.
            patterns.append("^" + _translate(inside) + end)
        return patterns

    def excludes(self, key: str, top: str = "") -> bool:
        """Whether `exclude` names a key, or a folder that it is in. A folder's key ends in "/"."""
        if self._excluded is None:
            return False
        top = top or self.location
        return bool(self._excluded(composed(key[len(top.rstrip("/")) :] if under(key, top) else key)))

    def enters(self, folder: str) -> bool:
        """Whether to look into a folder whose parent is looked into."""
        if self.excludes(folder + "/"):
            return False
        if is_hidden(folder.rpartition("/")[2]) or folder in self.stores:
            self.passed.add(folder)
            return False
        return True

    def reaches(self, folder: str, top: str) -> bool:
        """Whether every folder from below `top` down to this one is entered: for flat lists of names."""
        if len(folder) <= len(top):
            return True
        if folder not in self._folders:
            steps = (step.end() for step in re.finditer("[^/]+", folder) if step.end() > len(top))
            self._folders[folder] = all(self.enters(folder[:end]) for end in steps)
        return self._folders[folder]

    def kind(self, key: str, name: str, archives: bool = True) -> str:
        """What to take a file as: "image", "archive", or "" to leave it."""
        if name.startswith("._") or (self._excluded and self.excludes(key)):
            return ""
        suffix = extension(name)
        if suffix in IMAGE_EXTENSIONS:
            return "image"
        if archives and suffix in ARCHIVE_EXTENSIONS:
            return "archive"
        self.ignored[suffix or "(none)"] += 1
        return ""


def _translate(glob: str) -> str:
    """`*` and `?` stay within one name, and `**` crosses folders. Brackets are a choice, or else themselves."""

    def piece(match: re.Match[str]) -> str:
        if len(match[0]) > 2 and match[0].startswith("["):
            choice = re.sub(r"[^\w-]", lambda sign: "\\" + sign[0], match[0][1:-1].removeprefix("!"))
            return f"(?:[{'^/' * match[0].startswith('[!')}{choice}]|{re.escape(match[0])})"
        return _WILDCARDS.get(match[0]) or re.escape(match[0])

    pattern = re.sub(r"\*\*/|\*\*|\[!?[^]/!][^]/]*\]|.", piece, re.sub(r"\*{3,}", "**", composed(os.fspath(glob))))
    try:
        re.compile(pattern)
    except re.error as error:
        raise UsageError(Keyword("exclude"), f" {glob!r} is not a glob: {error.msg}") from None
    return pattern
