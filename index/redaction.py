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
_WHOLE_QUERY = re.compile(r"([?#])((?:[^#?]|\?(?![\w-]+=))+)")  # In a URL that stands alone, a space ends nothing.
_ESCAPED_FIELD = re.compile(r"(?:(?<=%3F)|(?<=%26))([\w-]+)%3D((?:(?!%26|%3F).)*)(?:%26)?", re.IGNORECASE)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*(?=://)", re.IGNORECASE)
_SIGNATURE = re.compile(r"(x-(amz|goog|oss|obs)-|[xq]-)?signature | (temp_url_)?sig", re.IGNORECASE | re.VERBOSE)
_CREDENTIAL = re.compile(
    r"x-(amz|goog|oss|obs)-(credential|security-token) | (aws|oss|google)access(key)?id | accesskeyid | q-ak",
    re.IGNORECASE | re.VERBOSE,
)
_TOKEN = re.compile(
    r"""hmac | hdn(ts|ea) | jwt | authorization | passw(or)?d | pwd | rlkey | credentials? | (php)?sess(ion)?[_-]?id
      | (?!page|next|continuation)[\w-]*token_* | [\w-]*(auth|signature|[_-]sig)
      | [\w-]*secret([_-]?(access[_-]?)?key)? | [\w-]*(api|access|auth|private|subscription)[_-]?key""",
    re.IGNORECASE | re.VERBOSE,
)
_TOKEN_VALUE = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+|AIza[\w-]{35}")  # A JSON Web Token, or a key of Google's.
_PATH_SIGNATURE = re.compile(r"/s--[\w-]{8,32}--(?=/)")  # Cloudinary's.
# These belong to a signature: they change each time that a URL is signed, and mean nothing without it.
_SIGNING = re.compile(
    r"""x-(amz|goog|oss|obs)-(algorithm|date|expires|signedheaders|content-sha256|signature-version) | policy
      | key-pair-id | hash-algorithm | keyname | urlprefix
      | q-(sign-algorithm|sign-time|key-time|header-list|url-param-list)
      | s[etprvis] | spr | sip | srt | ses | sdd | scid | s(a|u|du)oid | sk(oid|tid|dutid|[tesv])""",
    re.IGNORECASE | re.VERBOSE,
)
_EXPIRY = re.compile(
    r"(x-|temp_url_)?expires | exp(iry|iration|ire)? | expires?[_-]?at | valid[_-]?(until|to) | deadline",
    re.IGNORECASE | re.VERBOSE,
)
# These two match a whole `name=value`, since such short names mean little alone.
_TIME = re.compile(r"(e|ex|is|oe|t|ts|ik-t|timestamp)=(\d{10}|\d{13}|[\da-f]{8})", re.IGNORECASE)
_HEX_DIGEST = re.compile(r"(s|sign|ik-s|mac)=[\da-f]{32,}", re.IGNORECASE)
# Beside an expiry or a time, a long value under one of these names is a signature, as in nginx's secure links.
_DIGEST = re.compile(r"md5 | s | st | sign | hm | oh | mac", re.IGNORECASE | re.VERBOSE)
_OPAQUE = re.compile(r"[\w%+/=~-]{20,}", re.ASCII)
_FILE_NAME = re.compile(r"[\w-]*(id|name|file|path|url|src|image|img|sku) | v", re.IGNORECASE | re.VERBOSE)


def _tokens(fields: list[tuple[str, str]]) -> dict[str, str]:
    """The secrets that may also say which file is meant. A cloud's signatures and credentials never do."""
    return {
        name: value
        for name, value in fields
        if (_TOKEN.fullmatch(name) or _TOKEN_VALUE.fullmatch(value) or _HEX_DIGEST.fullmatch(f"{name}={value}"))
        and not (_SIGNATURE.fullmatch(name) or _CREDENTIAL.fullmatch(name))
    }


def _private(fields: list[tuple[str, str]]) -> set[str]:
    """Of a query's names and values, the names that hold a secret or that change with one."""
    names = {name for name, _ in fields}
    signatures, expiries = set(filter(_SIGNATURE.fullmatch, names)), set(filter(_EXPIRY.fullmatch, names))
    times = {name for name, value in fields if _TIME.fullmatch(f"{name}={value}")}
    secrets = signatures | set(filter(_CREDENTIAL.fullmatch, names)) | _tokens(fields).keys()
    if expiries or times:
        secrets |= {name for name, value in fields if _DIGEST.fullmatch(name) and len(value) >= 16}
    if expiries and not secrets:  # A URL that expires is signed, and signers put their signature last.
        opaque = [name for name, value in fields if _OPAQUE.fullmatch(value) and not _FILE_NAME.fullmatch(name)]
        secrets = set([name for name in opaque if name not in expiries][-1:])
    return secrets and secrets | expiries | (set(filter(_SIGNING.fullmatch, names)) if signatures else times)


def _public_field(field: str) -> str:
    """A field without the secrets of any URL that is escaped inside it."""
    private = _private(_ESCAPED_FIELD.findall(field)) if "%" in field else None
    return _ESCAPED_FIELD.sub(lambda inner: "" if inner[1] in private else inner[0], field) if private else field


def _public_query(query: re.Match[str]) -> str:
    fields = [(*field.removeprefix("amp;").partition("="), field) for field in query[2].split("&")]
    private = _private([(name, value) for name, sign, value, _ in fields if sign])
    kept = [_public_field(field) for name, _, _, field in fields if name not in private]
    return query[1] + "&".join(kept) if kept else ""


def one_file(first: str, second: str) -> bool:
    """Whether two URLs with one key surely name one file. A token may be all that tells two files apart."""
    if split_login(first)[0] == split_login(second)[0]:
        return True
    one, other = (re.findall(r"[?&;]([\w-]+)=([^&#]*)", url) for url in (first, second))
    return any(_SIGNATURE.fullmatch(name) for name, _ in other) and _tokens(one) == _tokens(other)


def split_login(url: str) -> tuple[str, str]:
    """A URL without its `user:password@`, and that login without the "@". The login is "" if there is none."""
    start = url.index("://") + 3
    login = _LOGIN.match(url, start - 3)
    end = login.end() if login and login["end"] else start
    end += re.split("[/?#]", url[end:], maxsplit=1)[0].rfind("@") + 1  # A password may hold spaces.
    return url[:start] + url[end:], url[start:end].removesuffix("@")


def has_login(url: str) -> bool:
    """Whether a URL holds a user's name or a password."""
    return any(login["end"] for login in _LOGIN.finditer(url))


def redact(text: str) -> str:
    """The text without the logins of its URLs, and without their tokens and signatures. Other parameters stay."""
    return _redact(text, _QUERY)


def without_secrets(text: str) -> str:
    """`redact` for a cell or a name. If it is one URL, this also finds the secrets that follow a space or a quote.

    For an http(s) URL, the result is its key.
    """
    if not (scheme := _SCHEME.match(text)) or scheme[0].lower() not in ("http", "https"):
        return redact(text)
    url = scheme[0].lower() + _PATH_SIGNATURE.sub("", text[scheme.end() :])
    return _redact(split_login(url)[0] if "@" in url else url, _WHOLE_QUERY)


def _redact(text: str, query: re.Pattern[str]) -> str:
    text = _LOGIN.sub(lambda login: login["scheme"] if login["end"] else login[0], text) if "@" in text else text
    return query.sub(_public_query, text) if "=" in text else text


def redact_all(value: Any) -> Any:
    """A JSON value with `redact` applied to all its text."""
    if isinstance(value, dict):
        return {redact_all(name): redact_all(it) for name, it in value.items()}
    if isinstance(value, list):
        return [redact_all(it) for it in value]
    return redact(value) if isinstance(value, str) else value
