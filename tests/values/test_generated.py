"""Generated annotations, each with a value: it arrives as it was sent, even by a sender that has no annotation."""

import itertools
from collections import deque
from dataclasses import field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Union
from uuid import UUID

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import Field, create_model

from surefoot._serialization.codec import Codec, untyped
from tests.values.cases import BERLIN, Amount, Charge, Colour, Level, Light, Price, Refund, portrait

_names = (f"Generated{number}" for number in itertools.count())
ZONES = st.sampled_from([None, UTC, BERLIN, timezone(timedelta(hours=-3, seconds=1))])
HASHABLE = {
    type(None): st.none(),
    bool: st.booleans(),
    int: st.integers(),
    float: st.floats(allow_nan=False, allow_infinity=False),
    str: st.text(max_size=4) | st.sampled_from(["red", "1", "2030-01-01", "$notes"]),
    bytes: st.binary(max_size=4),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    UUID: st.uuids(),
    date: st.dates(),
    datetime: st.datetimes(datetime(1850, 1, 1), datetime(2200, 1, 1), timezones=ZONES),
    time: st.times(timezones=ZONES),
    timedelta: st.timedeltas(),
    **{kind: st.sampled_from(kind) for kind in (Colour, Level, Light)},
    **{kind: st.builds(kind, st.integers()) for kind in (Charge, Refund)},
}
OTHERS = {Amount: st.builds(Amount, st.integers()), Price: st.builds(Price, cents=st.integers())}
ALIASES = [{}, {"serialization_alias": "A"}, {"validation_alias": "A"}, {"alias": "A"}, {"exclude": True}]


def union(members):
    return Union[tuple(annotation for annotation, _ in members)], st.one_of(values for _, values in members)  # noqa: UP007


def collection(kind, item):
    annotation = tuple[item[0], ...] if kind is tuple else kind[item[0]]
    return annotation, st.lists(item[1], max_size=3).map(kind)


def mapping(key, item):
    return dict[key[0], item[0]], st.dictionaries(key[1], item[1], max_size=3)


def record(first, second):
    kind = make_dataclass(next(_names), [("a", first[0]), ("b", second[0] | None, field(default=None))])
    return kind, st.builds(kind, first[1], second[1])


def model(first, second, options):
    config = {"ser_json_bytes": "base64", "val_json_bytes": "base64", "validate_by_name": True}
    fields = {"a": (first[0] | None, Field(None, **options)), "b": (second[0], ...)}
    kind = create_model(next(_names), __config__=config, **fields)
    return kind, st.fixed_dictionaries({"b": second[1]}, optional={"a": first[1]}).map(lambda given: kind(**given))


def nested(inner):
    typed = inner.filter(lambda kind: kind[0] is not type(None))
    members = st.lists(st.sampled_from(list(HASHABLE.items())), min_size=1, max_size=3).map(union)
    keys = st.lists(
        st.sampled_from([(kind, HASHABLE[kind]) for kind in (str, int, date, datetime, Colour)]), min_size=1
    )
    return st.one_of(
        st.lists(inner, min_size=2, max_size=4).map(union),
        st.builds(collection, st.sampled_from([list, tuple, deque]), inner),
        st.builds(collection, st.sampled_from([set, frozenset]), members),
        st.builds(mapping, keys.map(union), inner),
        st.builds(record, inner, typed),
        st.builds(model, typed, inner, st.sampled_from(ALIASES)),
    )


@settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.recursive(st.sampled_from(list((HASHABLE | OTHERS).items())), nested, max_leaves=6), st.data())
def test_a_generated_value_arrives_as_it_was_sent(kind, data):
    annotation, values = kind
    sent = data.draw(values)
    codec = Codec(annotation, "it")
    for sender in codec, untyped("it"):
        assert portrait(codec.decode(sender.encode(sent))) == portrait(sent)
