"""Turning rows into typed values.

Operators can write the database and lift its checks, so a column may hold anything. A value that is
not of its field's type gives way to the field's default. If there is none, the row is passed over.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from enum import EnumType
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

Record = TypeVar("Record", bound=tuple[Any, ...])
_Field = tuple[str, Callable[[Any], bool], EnumType | None]  # its name, its check and its enum


def parse_row(kind: type[Record], row: Sequence[Any] | None) -> Record | None:
    """Return the row as that NamedTuple, or None if there is no row or it cannot be one."""
    if row is None:
        return None
    checks, defaults = _fields_of(kind)
    values = list(row)
    for index, ((name, fits, enum), value) in enumerate(zip(checks, row, strict=True)):
        if not fits(value):
            if name not in defaults:
                return None
            values[index] = defaults[name]
        elif enum and value is not None:
            values[index] = enum(value)
    return kind(*values)


def parse_rows(kind: type[Record], rows: Iterable[Sequence[Any]]) -> list[Record]:
    """Return those of the rows that can be that NamedTuple."""
    return [record for row in rows if (record := parse_row(kind, row))]


@cache
def _fields_of(kind: Any) -> tuple[list[_Field], dict[str, Any]]:
    fields = [
        (name, type_check(annotation), _enum_in(annotation))
        for name, annotation in kind.__annotations__.items()
    ]
    return fields, kind._field_defaults


def _enum_in(annotation: Any) -> EnumType | None:
    options = get_args(annotation) if get_origin(annotation) is UnionType else [annotation]
    return next((one for one in options if isinstance(one, EnumType)), None)


def type_check(annotation: Any) -> Callable[[Any], bool]:
    """Return a function that says whether a value is of that type. SQL has 0 and 1 for a bool."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return arguments.__contains__
    if isinstance(annotation, EnumType):
        return list(annotation.__members__.values()).__contains__
    if origin in (Union, UnionType):
        if set(arguments) <= {str, int, type(None)}:  # most columns, and so worth a short way
            return lambda value: isinstance(value, arguments)
        options = [type_check(one) for one in arguments]
        is_optional = type(None) in arguments
        return lambda value: is_optional if value is None else any(fits(value) for fits in options)
    if origin is dict:
        fits = type_check(arguments[1])
        return lambda value: isinstance(value, dict) and all(map(fits, value.values()))
    if origin in (list, tuple):  # whose items are all of one type
        fits = type_check(arguments[0])
        return lambda value: isinstance(value, list | tuple) and all(map(fits, value))
    if annotation is float:
        return lambda value: isinstance(value, int | float) and -math.inf < value < math.inf
    return lambda value: isinstance(value, int if annotation is bool else annotation)
