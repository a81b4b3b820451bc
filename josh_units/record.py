"""`typing.NamedTuple` without importing `typing`, which alone would add a quarter to each fire."""

from collections import namedtuple

__all__ = ["Record"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple as Record
else:

    class _RecordType(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = list(body["__annotations__"])
            defaults = [body.pop(field) for field in fields if field in body]
            values = namedtuple(name, fields, defaults=defaults)
            return type(name, (values,), {**body, "__slots__": ()})

    class Record(metaclass=_RecordType):
        pass
