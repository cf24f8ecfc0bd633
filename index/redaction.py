"""Removing secrets from text. Errors, keys, run records and logs all pass through here."""

import re
from typing import Any

# An AWS secret may hold "/", so a password runs up to the "@". In `host:8000/a@2x.png`, the colon starts a port.
# A password with no "@" after it is none. It matches all the same, so that no text is searched twice.
_LOGIN = re.compile(
    r"""(?P<scheme> \b(?P<s3>s3a?)://? | :// )  # pathlib leaves one slash
        (?: [^\s/@:?\#\[]* : (?(s3)|(?!\d*(?:[/?\#\s]|$))) [^\s@]* | [^\s/@?\#]+(?=@) )
        (?P<end> @(?:[^\s/@]*@)* )?""",
    re.IGNORECASE | re.VERBOSE,
)
# A query ends where the message goes on, or where the query of a URL inside it starts. A fragment can hold one too.
_QUERY = re.compile(r"""([?\#])((?:[^\s"'\#?:;,.)]|[:;,.)](?![:;,.)]?(?:\s|$))|\?(?![\w-]+=))+)""")
_ESCAPED_FIELD = re.compile(r"(?:(?<=%3F)|(?<=%26))([\w-]+)%3D(?:(?!%26|%3F).)*(?:%26)?", re.IGNORECASE)
_SECRET = re.compile(
    r"""x-(amz|goog|oss|obs)-(signature|credential|security-token) | (aws|oss|google)access(key)?id | accesskeyid
      | signature | sig | q-signature | q-ak | hmac | hdn(ts|ea) | jwt | authorization | passw(or)?d | pwd
      | (?!page|next|continuation)[\w-]*token_*
      | [\w-]*secret([_-]?(access[_-]?)?key)? | (x-)?(api|access|auth)[_-]?key""",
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
    fields = [(field.removeprefix("amp;").partition("=")[0], field) for field in query[2].split("&")]
    secrets = {name for name, field in fields if "=" in field and _SECRET.fullmatch(name)}
    signed = any("sig" in name.lower() for name in secrets)
    kept = [
        _ESCAPED_FIELD.sub(lambda inner: "" if _SECRET.fullmatch(inner[1]) else inner[0], field)
        for name, field in fields
        if name not in secrets and not (signed and _SIGNING.fullmatch(name))
    ]
    return query[1] + "&".join(kept) if kept else ""


def has_login(url: str) -> bool:
    """Whether a URL holds a user's name or a password."""
    return any(login["end"] for login in _LOGIN.finditer(url))


def redact(text: str) -> str:
    """The text without the logins of its URLs, and without their tokens and signatures. Other parameters stay."""
    text = _LOGIN.sub(lambda login: login["scheme"] if login["end"] else login[0], text) if "@" in text else text
    return _QUERY.sub(_public_query, text) if "=" in text else text


def redact_all(value: Any) -> Any:
    """A JSON value with `redact` applied to all its text."""
    if isinstance(value, dict):
        return {redact_all(name): redact_all(it) for name, it in value.items()}
    if isinstance(value, list):
        return [redact_all(it) for it in value]
    return redact(value) if isinstance(value, str) else value
