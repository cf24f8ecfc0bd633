"""Removing secrets from text. Errors, keys, run records and logs all pass through here."""

import re
from typing import Any

# An AWS secret may hold "/", so a password runs up to the "@". In `host:8000/a@2x.png`, the colon starts a port.
_LOGIN = re.compile(
    r"""(?:(?<=s3://)|(?<=s3a://))[^\s/@:]*:[^\s@]*@(?:[^\s/@]*@)*
      | (?<=://)(?:[^\s/@:\[]*:(?!\d*(?:[/?\#\s]|$))[^\s@]*@|[^\s/@?\#]+@)(?:[^\s/@]*@)*""",
    re.IGNORECASE | re.VERBOSE,
)
# A query ends where a message goes on, so a colon, a semicolon or a comma before a space is no part of it.
_QUERY = re.compile(r"""\?((?:[^\s"'\#:;,]|[:;,](?!\s|$))+)""")
_SECRET = re.compile(
    r"""x-(amz|goog|oss|obs)-(signature|credential|security-token) | (aws|oss|google)access(key)?id | accesskeyid
      | signature | sig | q-signature | q-ak | hmac | hdn(ts|ea) | jwt | authorization | passw(or)?d | pwd
      | [\w-]*token_* | [\w-]*secret([_-]?(access[_-]?)?key)? | (api|access|auth)[_-]?key""",
    re.IGNORECASE | re.VERBOSE,
)
# These belong to a signature: they change each time that a URL is signed, and mean nothing without it.
_SIGNING = re.compile(
    r"""x-(amz|goog|oss|obs)-(algorithm|date|expires|signedheaders|content-sha256) | expires | policy | key-pair-id
      | keyname | q-(sign-algorithm|sign-time|key-time|header-list|url-param-list)
      | s[etprvis] | spr | sip | srt | sk(oid|tid|[tesv])""",
    re.IGNORECASE | re.VERBOSE,
)


def _public_query(query: re.Match[str]) -> str:
    fields = [(field.removeprefix("amp;").partition("=")[0], field) for field in query[1].split("&")]
    secrets = [name for name, field in fields if "=" in field and _SECRET.fullmatch(name)]
    signed = any("sig" in name.lower() for name in secrets)
    kept = [field for name, field in fields if name not in secrets and not (signed and _SIGNING.fullmatch(name))]
    return "?" + "&".join(kept) if kept else ""


def has_login(url: str) -> bool:
    """Whether a URL holds a user's name or a password."""
    return bool(_LOGIN.search(url))


def redact(text: str) -> str:
    """The text without the logins of its URLs, and without their tokens and signatures. Other parameters stay."""
    text = _LOGIN.sub("", text) if "@" in text else text
    return _QUERY.sub(_public_query, text) if "?" in text else text


def redact_all(value: Any) -> Any:
    """A JSON value with `redact` applied to all its text."""
    if isinstance(value, dict):
        return {redact_all(name): redact_all(it) for name, it in value.items()}
    if isinstance(value, list):
        return [redact_all(it) for it in value]
    return redact(value) if isinstance(value, str) else value
