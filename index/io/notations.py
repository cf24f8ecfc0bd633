"""The ways in which spreadsheets write numbers, dates and truth values. Each reads one cell, or gives None."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from typing import NamedTuple

from regionmatch.index.errors import UsageError
from regionmatch.index.io.cells import Kind, Value, as_kind, plain_value

# The codes are those of product feeds. Any three capitals would also take in "12 PCS". "PEN-1" is no price.
CURRENCY = re.compile(
    r"""[A-Z]{0,2}\$ | [€£¥₹₽₩₺₪₫฿₱₴₦円元] | (?<![^\W\d]) (?<!\d-)
        (?: AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|LKR
          | MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR
          | (?:Rs|kr)\.?+ | zł | Kč | Ft | lei ) (?: (?<=\.) | (?![\w.-]) )""",
    re.VERBOSE,
)

_TRUTHS = {"true": True, "false": False}
# A spreadsheet in another language writes these, always in capitals.
_LOCAL_TRUTHS = dict.fromkeys(["WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR", "PRAWDA", "ИСТИНА"], True)
_LOCAL_TRUTHS |= dict.fromkeys(["FALSCH", "FAUX", "FALSO", "ONWAAR", "FAŁSZ", "ЛОЖЬ"], False)

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ASCII = _FULL_WIDTH | str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")

# Digits come in groups of three, or of two before the last three as in India.
_NUMBERS = {
    mark: re.compile(
        rf"""(?P<whole> \d* | [1-9]\d{{0,2}} (?P<group>[{other}\ ']) (?:\d{{3}}(?P=group)|\d\d,)* \d{{3}} )
             (?P<part> [{mark}]\d+ )? (?P<power> [eE][+-]\d\d\d? )?""",
        re.VERBOSE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_TIME = re.compile(
    r"(.+?)(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(Z|UTC|[+-]\d\d:?(?:\d\d)?)?", re.I
)
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)[.日]?")
_WITH_DOTS = re.compile(r"(?=\d\d\.\d\d\.|.*\d{4}$)(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|\d\d)")
_YEAR = r",?[ -](?P<year>\d{4}|\d\d)"
_NAMED = (
    re.compile(rf"(?:[A-Z]+, )?(?P<day>\d\d?)\.?[ -](?P<month>[A-Z]+)\.?{_YEAR}", re.I),
    re.compile(rf"(?:[A-Z]+, )?(?P<month>[A-Z]+)\.? (?P<day>\d\d?){_YEAR}", re.I),
)
_DAY_FIRST, _MONTH_FIRST = (
    re.compile(rf"(?=.*/|.*\d{{4}}$)(?P<{first}>\d\d?)[-/](?P<{second}>\d\d?)[-/](?P<year>\d{{4}}|\d\d)")
    for first, second in (("day", "month"), ("month", "day"))
)


def _truth(cell: str) -> bool | None:
    return _TRUTHS.get(cell.lower(), _LOCAL_TRUTHS.get(cell))


def _number(pattern: re.Pattern[str], cell: str) -> Value | None:
    if cell.isascii() and cell.isdigit():
        return int(cell) if len(cell) < 19 else None
    text = CURRENCY.sub("", cell.translate(_ASCII), 1).strip()
    signed = re.fullmatch(r"- ?(.+)|\((.+)\)|(.+)-", text)
    text = (signed[1] or signed[2] or signed[3]).strip() if signed else text.removeprefix("+")
    found = pattern.fullmatch(text.removesuffix("%").rstrip())
    if not found or not (found["whole"] or found["part"]):
        return None
    digits = f"{'-' * bool(signed)}0{re.sub('[^0-9]', '', found['whole'])}.{(found['part'] or '')[1:]}"
    return plain_value(float(digits + (found["power"] or "e-2" * text.endswith("%"))))


def _date(order: re.Pattern[str], cell: str) -> Value | None:
    text = cell.translate(_ASCII)
    timed = _TIME.fullmatch(text) if ":" in text else None
    matches = (it.fullmatch(timed[1] if timed else text) for it in (_YEAR_FIRST, order, _WITH_DOTS, *_NAMED))
    with suppress(ValueError, UsageError):
        if found := next(filter(None, matches), None):
            year = int(found["year"])
            year += 0 if len(found["year"]) > 2 else 2000 if year < 69 else 1900  # As POSIX has it.
            day = date(year, int(_MONTH_NUMBERS.get(found["month"].lower(), found["month"])), int(found["day"]))
            if not timed:
                return day
            hour = int(timed[2]) % 12 + 12 * (timed[5].upper() == "PM") if timed[5] else int(timed[2])
            moment = datetime.combine(day, time(hour, int(timed[3]), int(timed[4] or 0)))
            return as_kind(f"{moment}{timed[6].upper().replace('UTC', 'Z')}", "date") if timed[6] else moment
    return None


class Notation(NamedTuple):
    name: str
    kind: Kind
    read: Callable[[str], Value | None]


POINT = Notation("a decimal point", "number", partial(_number, _NUMBERS["."]))
NOTATIONS = (
    Notation("true and false", "truth", _truth),
    POINT,
    Notation("a decimal comma", "number", partial(_number, _NUMBERS[","])),
    Notation("the day first", "date", partial(_date, _DAY_FIRST)),
    Notation("the month first", "date", partial(_date, _MONTH_FIRST)),
)
