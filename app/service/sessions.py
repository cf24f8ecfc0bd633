"""Browsers' sessions. Each is an empty file in the cache folder, and signing out deletes it.

So a session outlives a restart, and holds for every service that has the same token and cache folder. Any other service
refuses its cookie.
"""

import hmac
import os
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from regionmatch.index.errors import Error
from regionmatch.index.runtime import cache_folder

SESSION_SECONDS = 7 * 86400

_COOKIE = re.compile(r"([0-9]{10})\.[0-9a-f]{32}")


def _now() -> int:
    return int(time.time())


class Sessions:
    """A cookie is its expiry time and a random number. Its file's name gives away neither it nor the token."""

    def __init__(self, token: bytes) -> None:
        self._token, self._folder = token, cache_folder("sessions")

    def _file(self, cookie: str) -> Path:
        return self._folder / f"{cookie[:10]}-{hmac.new(self._token, cookie.encode(), 'sha256').hexdigest()}"

    def begin(self) -> str:
        """Return a new session's cookie, and delete the files of the sessions that have expired."""
        cookie = f"{_now() + SESSION_SECONDS}.{secrets.token_hex(16)}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(cookie).touch()
        except OSError as error:
            advice = "set REGIONMATCH_CACHE to a folder that the service can write"
            raise Error(f"cannot keep a session in {self._folder}: {error.strerror}; {advice}") from None
        for file in self._folder.iterdir():
            if file.name[:10] < str(_now()):
                with suppress(OSError):
                    file.unlink()
        return cookie

    def holds(self, cookie: str) -> bool:
        return bool(
            (match := _COOKIE.fullmatch(cookie)) and int(match[1]) > _now() and os.path.exists(self._file(cookie))
        )

    def end(self, cookie: str) -> None:
        if self.holds(cookie):
            self._file(cookie).unlink(missing_ok=True)
