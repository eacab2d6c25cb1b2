"""JSON with exact numbers, and one spelling for each value, so that SQL can compare it as text."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

EXACT = Context(prec=60)
# More digits than any sum here has, and fewer than a mean is computed to.
COMPARED = Context(prec=30)


def parse(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def spell(value: Any) -> str:
    """As a producer would: fields in their order, and numbers with their trailing zeros."""
    if isinstance(value, dict):
        return "{" + ",".join(f'"{name}":{spell(part)}' for name, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    return format(value, "f") if isinstance(value, Decimal) else json.dumps(value)


def canonical(value: Any) -> str:
    return spell(_normalized(value))


def _normalized(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _normalized(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [_normalized(part) for part in value]
    return COMPARED.plus(value.normalize(COMPARED)) if isinstance(value, Decimal) else value


def find(value: Any, pointer: str) -> Any:
    """Raises `LookupError` if the pointer finds nothing."""
    for name in pointer.split("/")[1:]:
        value = value[int(name)] if isinstance(value, list) else (value or {})[name]
    return value


def as_key(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else canonical(value)


def read_key(text: str | None) -> str | None:
    """A key as a text sink has written it."""
    return canonical(parse(text)) if text and text[0] in "[{" else text


def local_bounds(time: int, length: str, zone: str, offset: int) -> tuple[int, int]:
    """Those of the tumbling window of `2h`, `1d`, `1w` or `1mo` that holds this time."""
    rules, shift = ZoneInfo(zone), timedelta(milliseconds=offset)
    shown = datetime.fromtimestamp(time // 1000, UTC).astimezone(rules) - shift
    day = shown.replace(hour=0, minute=0, second=0, fold=0)
    start, span = {
        "2h": (day.replace(hour=shown.hour // 2 * 2), timedelta(hours=2)),
        "1d": (day, timedelta(days=1)),
        "1w": (day - timedelta(days=day.weekday()), timedelta(days=7)),
        "1mo": (day.replace(day=1), timedelta(days=31)),
    }[length]
    end = (start + span).replace(day=1) if length == "1mo" else start + span
    return int((start + shift).timestamp()) * 1000, int((end + shift).timestamp()) * 1000
