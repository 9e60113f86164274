"""Values as the extension takes and gives them."""

import functools
import json
import os
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, TypeVar

import pydantic
import pydantic_core

T = TypeVar("T")

Time = timedelta | float
"""A length of time. A number is in seconds."""
Money = Decimal | float | str
"""US dollars."""
StrPath = str | os.PathLike[str]

Dollars = Annotated[Decimal, pydantic.BeforeValidator(lambda micros: Decimal(micros).scaleb(-6))]


def _plain(value: Any) -> Any:
    if hasattr(value, "_to_json"):
        return value._to_json()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return pydantic_core.to_jsonable_python(value)


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode(value: object) -> bytes:
    return _encoder.encode(value).encode(errors="replace")


def as_text(value: object) -> str:
    """A text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else pydantic_core.to_json(value, inf_nan_mode="null").decode()


def dollars(amount: Money | None) -> str | None:
    return None if amount is None else format(Decimal(str(amount)), "f")


def timestamp(time: datetime | None) -> float | None:
    return None if time is None else max(time.timestamp(), 0)


@functools.lru_cache(maxsize=512)
def adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


@functools.lru_cache(maxsize=512)
def schema_of(kind: Any) -> dict[str, Any] | None:
    return None if kind in (None, str) else adapter(kind).json_schema()


def decode(kind: type[T], text: str) -> T:
    value: T = adapter(kind).validate_json(text)  # type: ignore[arg-type]
    return value


def key(name: str) -> Any:
    """For a field whose key in the extension's JSON is `name`."""
    return pydantic.Field(validation_alias=name)
