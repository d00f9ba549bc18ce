"""Writing down how a value differs from what its JSON is read as, and making up that difference.

A note is a JSON object, and its members apply in this order:

    value         JSON to start from, in place of what was read
    pairs         a mapping is taken as a list of keys and values
    drop          the parts to remove
    each, /KEY    a note for every part, which gives no value, or for the part with this key or index
    type          the class to make of it
    unset         a model's fields that were left to their defaults
    maxlen        of a deque
    zone, fold    of a datetime or time
"""

import contextlib
import copy
import math
import pickle
from collections import deque
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, PydanticUserError
from pydantic_core import to_json, to_jsonable_python

from surefoot._serialization.annotated import Note
from surefoot._serialization.classes import AllClasses, Classes, UnknownClass
from surefoot._serialization.faults import Unfit, check_lossless
from surefoot._serialization.parts import Parts, field_names, is_record, parts_of
from surefoot._serialization.places import Place
from surefoot._serialization.schemas import class_adapter

JSON_SCALARS = frozenset({type(None), bool, int, float, str})

_SAME_IF_EQUAL = JSON_SCALARS | {bytes, date, UUID}
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_ABSENT = object()
_UNKNOWN = Place()


class Writer:
    groups = True  # whether the same note for every part is written once

    def __init__(self, classes: Classes, *, disambiguates: bool = False) -> None:
        self._classes = classes
        self._disambiguates = disambiguates
        self.replaces = False  # whether a note has named a class or given a value

    def note(self, sent: Any, read: Any, place: Place) -> Note:
        """Empty if there is no difference. Raises `Unfit`."""
        if place.is_any:
            return self._any(sent, read)
        kind = self._classes.nearest(type(sent))
        parts = parts_of(sent)
        if parts is None:
            return self._moment(kind, sent, read) if kind in (datetime, time) else self._whole(kind, sent, read)
        if isinstance(sent, set | frozenset) and type(read) is kind and self._same_members(sent, read, place):
            return {}
        return self._composite(kind, sent, parts, read, place)

    def _any(self, sent: Any, read: Any) -> Note:
        if is_equal(sent, read):
            return {}
        check_lossless(sent)
        if isinstance(sent, Iterator):  # writing it has used it up
            return {}
        plain = _as_json(sent)
        if read == plain or (isinstance(sent, bytes) and read == sent.decode(errors="replace")):  # as models write it
            return {}
        self.replaces = True
        return {"value": plain}

    def _same_members(self, sent: Any, read: Any, place: Place) -> bool:
        twins = {member: member for member in read}
        return bool(sent == read) and not any(self.note(member, twins[member], place.part(None)) for member in sent)

    def _composite(self, kind: type, sent: Any, ours: Parts, read: Any, place: Place) -> Note:
        note: Note = {}
        theirs = None if isinstance(read, set | frozenset) else parts_of(read)  # a set's order is not the reader's
        is_ambiguous = place.is_ambiguous and self._disambiguates
        if record := is_record(kind):
            place = place.record(kind)
        elif isinstance(ours, dict) and not (_has_names(ours) and _has_names(theirs)):
            place = place.pairs
            if place.part(None).part(0).is_any and isinstance(theirs, dict) and len(ours) == len(theirs):
                ours = dict(zip(theirs, ours.values(), strict=True))  # such keys are JSON's: text
            ours, theirs, note["pairs"] = _pairs(ours), _pairs(theirs) if isinstance(theirs, dict) else None, True
        if theirs is None or type(theirs) is not type(ours) or (isinstance(ours, list) and len(ours) != len(theirs)):
            note["value"] = theirs = {} if isinstance(ours, dict) else [None] * len(ours)

        if inner := self._inner(ours, theirs, place, kind if record else None):
            first = next(iter(inner.values()))
            is_alike = self.groups and isinstance(ours, list) and 1 < len(ours) == len(inner)
            if is_alike and "value" not in members(first) and all(first == other for other in inner.values()):
                note["each"] = first
            else:
                note |= inner
        if isinstance(ours, dict) and isinstance(theirs, dict) and (extra := theirs.keys() - ours.keys()):
            note["drop"] = sorted(extra, key=str)
        if type(read) not in (kind, type(sent)) or "value" in note:
            note["type"] = self._classes.name(kind)
            self.replaces = True
        elif record and is_ambiguous:  # the order of a union differs between processes, since `typing` caches it
            note["type"] = self._classes.name(kind)
        if isinstance(sent, deque) and sent.maxlen is not None and sent.maxlen != getattr(read, "maxlen", None):
            note["maxlen"] = sent.maxlen
        if (given := _fields_set(sent)) is not None and ("type" in note or given != _fields_set(read)):
            note["unset"] = sorted(field_names(kind) - given)
        return {} if len(note) == 1 and "pairs" in note else note

    def _inner(self, ours: Parts, theirs: Any, place: Place, record: Any) -> dict[str, Note]:
        notes = {}
        is_named = isinstance(ours, dict)
        for key, sent in ours.items() if isinstance(ours, dict) else enumerate(ours):
            read = theirs.get(key, _ABSENT) if is_named else theirs[key]
            if type(sent) is type(read) and type(sent) in _SAME_IF_EQUAL and sent == read:
                continue
            is_private = record is not None and key not in field_names(record) and str(key).startswith("_")
            try:
                if note := self.note(sent, read, _UNKNOWN if is_private else place.part(key)):
                    notes[f"/{key}"] = note
            except Unfit as unfit:
                unfit.path.insert(0, key)
                raise
        return notes

    def _moment(self, kind: Any, sent: Any, read: Any) -> Note:
        zone = _zone(sent)
        if zone and kind is datetime and not isinstance(sent.tzinfo, ZoneInfo):
            sent = sent.astimezone(ZoneInfo(zone))
        note: Note = {}
        wall = sent.replace(tzinfo=None) if zone else sent
        if not (
            type(read) in (kind, type(sent))
            and read.replace(tzinfo=None) == sent.replace(tzinfo=None)
            and (zone or (read.utcoffset() == sent.utcoffset() and not _zone(read)))
        ):
            if getattr(sent, "nanosecond", 0):
                raise Unfit("it has nanoseconds, which a datetime lacks: round it")
            read = kind.fromisoformat(text := kind.isoformat(wall))
            note = {"type": kind.__name__, "value": text}
            self.replaces = True
        if zone and zone != _zone(read):
            note["zone"] = zone
        if sent.fold != read.fold:
            note["fold"] = sent.fold
        return note

    def _whole(self, kind: type, sent: Any, read: Any) -> Note:
        if isinstance(sent, Iterator):
            if isinstance(read, list):  # the reader's annotation will say what it becomes
                return {}
            raise Unfit("an iterator can be read only once: annotate it as a list")
        if type(read) in (kind, type(sent)) and is_equal(sent, read):
            return {}
        check_lossless(sent)
        self.replaces = True
        if kind in JSON_SCALARS:
            return {"value": _as_json(sent)}
        name = self._classes.name(kind)
        try:
            plain = class_adapter(kind).dump_python(sent, mode="json", round_trip=True, warnings=False)
        except (PydanticUserError, ValueError):
            return self._unwritable(kind, read)
        return {"type": name} if type(read) is type(plain) and read == plain else {"type": name, "value": plain}

    def _unwritable(self, kind: type, read: Any) -> Note:
        raise Unfit(f"a {kind.__name__} cannot be stored as JSON: use plain data") from None


class UntypedWriter(Writer):
    """For a sender that does not know the reader's annotation."""

    def __init__(self) -> None:
        super().__init__(AllClasses())

    def _whole(self, kind: type, sent: Any, read: Any) -> Note:
        """Nobody else will check that the class can rebuild it: a pattern's JSON lacks its flags, for one."""
        note = super()._whole(kind, sent, read)
        if note.get("type", "?") != "?" and kind not in JSON_SCALARS:
            with contextlib.suppress(ValueError):
                if not is_equal(sent, _validated(kind, note.get("value", read))):
                    raise Unfit("it would be read back from JSON as something else: use plain data")
        return note

    def _unwritable(self, kind: type, read: Any) -> Note:
        """No reader has a class of this name, so it validates the plain JSON of whatever holds this."""
        return {"type": "?", "value": None} if read is _ABSENT else {"type": "?"}


def members(note: Note) -> Iterator[str]:
    """Its own, and those of the notes in it."""
    for key, inner in note.items():
        if key[0] != "/":
            yield key
        if key[0] == "/" or key == "each":
            yield from members(inner)


def rebuilds(note: Note) -> bool:
    """Whether it can do more than name time zones and unset fields."""
    return not {"value", "type", "drop", "maxlen"}.isdisjoint(members(note))


def apply(note: Note, read: Any, classes: Classes, *, lenient: bool = False) -> Any:
    """What was read is never changed: it may be a shared default. If `lenient`, an unknown class stays plain JSON."""
    try:
        return _apply(note, read, classes, lenient)
    except UnknownClass:
        if lenient:
            return read
        raise


def _apply(note: Note, read: Any, classes: Classes, lenient: bool) -> Any:
    value = note.get("value", read)
    kind: Any = classes.find(note["type"]) if "type" in note else type(value)
    inner = {key[1:]: part for key, part in note.items() if key[0] == "/"}
    if "type" in note and not (is_record(kind) or issubclass(kind, _CONTAINERS)):
        value = kind.fromisoformat(value) if kind in (datetime, time) else _validated(kind, value)
    elif kind is not type(value) or inner or "each" in note or "drop" in note:
        parts: Any = parts_of(value)
        if "pairs" in note and isinstance(parts, dict):
            parts = _pairs(parts)
        for key in note.get("drop", ()):
            parts.pop(key, None)
        lenient = lenient and not is_record(kind)  # nothing would validate the fields of one that is half made
        if "each" in note:
            if "value" in members(note["each"]):
                raise ValueError("a value for every part could multiply a small note")
            parts = [apply(note["each"], part, classes, lenient=lenient) for part in parts]
        for name, part_note in inner.items():
            if isinstance(parts, list):
                parts[int(name)] = apply(part_note, parts[int(name)], classes, lenient=lenient)
            elif name in parts or "value" in part_note:  # or the field has been removed since
                parts[name] = apply(part_note, parts.get(name), classes, lenient=lenient)
        value = classes.assemble(kind, parts, value)
    if "unset" in note and isinstance(value, BaseModel):
        given = value.model_fields_set if value is read else {*vars(value), *(value.model_extra or ())}
        value = copy.copy(value)
        object.__setattr__(value, "__pydantic_fields_set__", set(given).difference(note["unset"]))
    if "maxlen" in note:
        value = deque(value, note["maxlen"])
    if "zone" in note:
        value = value.replace(tzinfo=ZoneInfo(note["zone"]))
    return value.replace(fold=note["fold"]) if "fold" in note else value


def _validated(kind: type, plain: object) -> Any:
    return class_adapter(kind).validate_json(to_json(plain))


def _as_json(value: object) -> Any:
    try:
        return to_jsonable_python(value, bytes_mode="base64", round_trip=True)
    except ValueError:
        raise Unfit(f"a {type(value).__name__} cannot be stored as JSON: use plain data") from None


def _fields_set(value: object) -> set[str] | None:
    return getattr(value, "__pydantic_fields_set__", None)


def _has_names(parts: Parts | None) -> bool:
    return not isinstance(parts, dict) or set(map(type, parts)) <= {str}


def _pairs(mapping: dict[Any, Any]) -> list[Any]:
    return [[key, value] for key, value in mapping.items()]


def _zone(moment: datetime | time) -> str | None:
    """The name of its time zone, unless that is only an offset."""
    zone = moment.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    if zone is None or zone.utcoffset(None) is not None:
        return None
    if isinstance(name := getattr(zone, "zone", None), str):  # pytz
        return name
    raise Unfit("its time zone has no name to store: use zoneinfo.ZoneInfo(name), or convert it to UTC")


def is_equal(sent: Any, read: Any) -> bool:
    if isinstance(sent, float) and math.isnan(sent):
        return isinstance(read, float) and math.isnan(read)
    if isinstance(sent, Decimal):
        return isinstance(read, Decimal) and sent.as_tuple() == read.as_tuple()
    kind: Any = type(sent)
    if kind.__eq__ is not object.__eq__ or sent is read or type(sent) is not type(read):
        try:
            return bool(sent == read)
        except (ValueError, TypeError):  # an array compares item by item
            pass
    try:
        return pickle.dumps(sent) == pickle.dumps(read)
    except (pickle.PicklingError, TypeError, AttributeError):
        return type(sent) is type(read) and is_equal(getattr(sent, "__dict__", None), getattr(read, "__dict__", None))
