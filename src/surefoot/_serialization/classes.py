"""The classes that a note may name. Nothing is ever imported for one."""

import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PosixPath, PurePosixPath
from typing import Any
from uuid import UUID

from surefoot._serialization.annotated import Outdated
from surefoot._serialization.faults import Unfit
from surefoot._serialization.parts import assemble, is_record

_STANDARD: list[type] = [
    *(type(None), bool, int, float, complex, str, bytes, bytearray, Decimal, UUID, PosixPath, PurePosixPath),
    *(date, datetime, time, timedelta, list, tuple, set, frozenset, deque, dict, OrderedDict, Counter),
]


class UnknownClass(Outdated):
    pass


class Classes:
    """Those of an annotation, and the subclasses in their own modules: a reader is sure to have no others."""

    def __init__(self, annotated: Iterable[type] = ()) -> None:
        self._annotated = [kind for kind in annotated if kind not in _STANDARD and kind is not object]
        known = [*self._annotated, *_STANDARD]
        self._by_name = {_full_name(kind): kind for kind in known}
        # Where it can, a name leaves out the module, which is `__main__` in one process and not in the next.
        uses = Counter(kind.__qualname__ for kind in known)
        self._by_name |= {kind.__qualname__: kind for kind in known if uses[kind.__qualname__] == 1}
        self._names = {kind: name for name, kind in self._by_name.items()}

    def find(self, name: str) -> type:
        short = name.rpartition(":")[2]
        if kind := self._by_name.get(name) or self._by_name.get(short):
            return kind
        for base in filter(is_record, self._annotated):
            found = getattr(sys.modules.get(base.__module__), "__dict__", {}).get(short)
            if isinstance(found, type) and base in found.__mro__ and found.__module__ == base.__module__:
                return found
        raise UnknownClass(f"its annotation no longer has the class {short}")

    def name(self, kind: type) -> str:
        if kind in self._names:
            return self._names[kind]
        try:
            if self.find(kind.__qualname__) is kind:
                return kind.__qualname__
        except UnknownClass:
            pass
        raise Unfit(f"its annotation does not name the class {kind.__name__}: add it, as in `... | {kind.__name__}`")

    def assemble(self, kind: type, parts: Any, like: Any) -> Any:
        return assemble(kind, parts, like)

    def nearest(self, kind: type) -> type:
        """A subclass of a standard type counts as that type, as pydantic's own conversion has it."""
        if kind in self._names or is_record(kind):
            return kind
        return next((base for base in kind.__mro__ if base in _STANDARD), kind)


class AllClasses(Classes):
    """For a sender that does not know the reader's annotation."""

    def name(self, kind: type) -> str:
        return _full_name(kind)

    def nearest(self, kind: type) -> type:
        return kind if issubclass(kind, Enum) or hasattr(kind, "_make") else super().nearest(kind)


def _full_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"
