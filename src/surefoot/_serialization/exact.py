"""Round trips for annotations that are not plain, and for senders that know no annotation."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from surefoot._serialization import fast_path, notes, patches, revalidation, schemas
from surefoot._serialization.annotated import Note, split
from surefoot._serialization.classes import Classes
from surefoot._serialization.faults import Unfit, path_of
from surefoot._serialization.places import Place

_NO_ANNOTATION = Place()
_NATIVE = notes.JSON_SCALARS | {list, dict}


class Exact:
    """Notes for the values of one annotation."""

    def __init__(self, annotation: Any, compiled: patches.Compiled) -> None:
        schema = compiled.schema
        self._compiled = patches.for_revalidation(compiled)
        self._place = Place.of(schema)
        self.needs_no_note = fast_path.check_for(schema)
        self._classes = Classes(schemas.classes_in(annotation, schema))

    def note(self, sent: Any, read: Any, read_again: Callable[[], Any]) -> tuple[Note, bool]:
        """What makes `sent` of `read`, and whether that replaces a part. Raises `Unfit` if nothing does."""
        writer = notes.Writer(self._classes, disambiguates=True)
        note = writer.note(sent, read, self._place)
        if notes.rebuilds(note):
            try:
                rebuilt = self.apply(json.loads(json.dumps(note)), read_again())
            except (ValueError, TypeError, LookupError, AttributeError):
                raise _changed(note) from None
            if left := notes.Writer(self._classes).note(sent, rebuilt, self._place):
                raise _changed(left)
        return note, writer.replaces

    def differs(self, sent: Any, read: Any) -> bool:
        return bool(notes.Writer(self._classes, disambiguates=True).note(sent, read, self._place))

    def apply(self, note: Note, read: Any) -> Any:
        """Raises `Unfit` if that builds what the annotation does not allow."""
        built = notes.apply(note, read, self._classes)
        if notes.rebuilds(note):
            try:
                revalidation.revalidate(built, read, self._compiled)
            except Unfit as unfit:
                raise Unfit(unfit.reason, *(unfit.path or path_of(note))) from None
        return built

    def as_sent(self, note: Note, plain: Any) -> Any:
        """What a sender with no annotation had, as far as this one knows its classes. It is not yet validated."""
        return notes.apply(note, plain, self._classes, lenient=True)


def _changed(note: Note) -> Unfit:
    return Unfit("it would be read back from JSON as something else: use plain data", *path_of(note))


def untyped_note(sent: Any, text: str) -> Note:
    """What makes `sent` of its plain JSON."""
    return {} if is_json(sent) else notes.UntypedWriter().note(sent, json.loads(split(text)[1]), _NO_ANNOTATION)


def is_json(value: Any) -> bool:
    """Level by level, which leaves most of the looping to C."""
    if type(value) is dict and notes.JSON_SCALARS.issuperset(map(type, value.values())):  # most payloads
        return {str}.issuperset(map(type, value))
    level = [value]
    while not (kinds := set(map(type, level))) <= notes.JSON_SCALARS:
        if not kinds <= _NATIVE:
            return False
        dicts = [part for part in level if type(part) is dict] if dict in kinds else ()
        lists = [part for part in level if type(part) is list] if list in kinds else ()
        if not set(map(type, itertools.chain.from_iterable(dicts))) <= {str}:
            return False
        level = list(itertools.chain(*map(dict.values, dicts), *lists))
    return True
