"""Values that plain JSON would change, each with its annotation, and tasks that hand them on."""

import asyncio
import dataclasses
import enum
import itertools
import threading
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, PrivateAttr, RootModel
from typing_extensions import TypedDict

import surefoot

T = TypeVar("T")
BERLIN = ZoneInfo("Europe/Berlin")
MORNING = datetime(2030, 3, 30, 9, tzinfo=BERLIN)
Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]
UserId = NewType("UserId", UUID)


@dataclass(frozen=True)
class Charge:
    cents: int


@dataclass(frozen=True)
class Refund:
    cents: int


@dataclass(frozen=True)
class PartialRefund(Refund):
    share: Decimal = Decimal(1)


class Cat(BaseModel):
    name: str = "Tom"


class Dog(BaseModel):
    name: str = "Rex"
    home: pydantic.HttpUrl | None = None


class Puppy(Dog):
    born: date


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Written(BaseModel):
    dry_run: bool = Field(False, serialization_alias="dryRun")


class Read(BaseModel):
    dry_run: bool = Field(False, validation_alias="dryRun")


class Required(BaseModel, extra="forbid"):
    dry_run: bool = Field(serialization_alias="dryRun")


class Excluded(BaseModel):
    dry_run: bool = Field(False, exclude=True)
    details: dict[str, Any] = Field({}, exclude=True)


class Price(BaseModel):
    cents: Cents


_ids = itertools.count()


def _next_id():
    """Another at each call, but alike in each process while this module is imported."""
    return UUID(int=next(_ids))


class Stamped(BaseModel):
    id: UUID = Field(default_factory=_next_id)
    tags: list[str] = []
    _seen: date | None = None
    _lock: Any = PrivateAttr(None)

    @pydantic.computed_field
    def short(self) -> str:
        return self.id.hex[:4]


class Sloppy(BaseModel):
    price: Decimal = 0
    tags: set[str] = []
    due: date = None


class Taxed(BaseModel):
    cents: int

    @pydantic.model_validator(mode="after")
    def add_tax(self):
        self.cents *= 2
        return self


class Revalidated(BaseModel, revalidate_instances="always"):
    cents: Cents


class Open(BaseModel, extra="allow"):
    name: str


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: int | None = None


class Tree(BaseModel):
    at: datetime
    children: list["Tree"] = []


class Times(RootModel[list[datetime]]):
    pass


@dataclass
class Amount:
    cents: int

    def __post_init__(self):
        self.cents *= 100
        self.label = f"{self.cents} cents"

    @cached_property
    def lock(self):
        return threading.Lock()


@dataclass(slots=True)
class Counted:
    name: str
    count: int = field(init=False, default=0)


@pydantic.dataclasses.dataclass
class Checked:
    cents: Cents


@dataclass
class Box(Generic[T]):
    item: T


class Span(NamedTuple):
    start: datetime
    days: int = 1


class Meeting(TypedDict):
    at: datetime
    room: NotRequired[str]


class Named(TypedDict):
    name: str


class Colour(enum.StrEnum):
    RED = "red"


class Light(enum.Enum):
    RED = "red"
    OFF = None


class Level(enum.IntEnum):
    LOW = 1


class Right(enum.Flag):
    READ = 1
    WRITE = 2


def changed(value, **attributes):
    for name, part in attributes.items():
        setattr(value, name, part)
    return value


def _appended():
    value = Stamped()
    value.tags.append("new")
    return value


CASES = {
    "twin dataclasses": (Charge | Refund, Refund(5)),
    "twin models": (list[Cat | Dog], [Dog(name="a"), Cat(), Dog(), Dog(home="https://example.com/")]),
    "bytes or text": (list[str | bytes], [b"hello", "aGVsbG8=", b"\xff"]),
    "serialization alias": (Written, Written(dry_run=True)),
    "validation alias": (Read, Read(dryRun=True)),
    "required alias": (Required, Required(dry_run=True)),
    "excluded": (Excluded, Excluded(dry_run=True, details={"a": [1]})),
    "field validator": (Price, Price(cents=5)),
    "model validator": (list[Cat | Taxed], [Taxed(cents=5)]),
    "revalidated": (Revalidated, Revalidated(cents=5)),
    "dict or model": (list[Dog | dict[str, str]], [{"name": "a"}, Dog(name="a")]),
    "post_init": (Amount, Amount(5)),
    "pydantic dataclass": (Checked, Checked(5)),
    "unset": (Patch, Patch(name="n")),
    "set to the default": (list[Patch], [Patch(email=None), Patch()]),
    "default factory": (Stamped, Stamped()),
    "default changed in place": (Stamped, _appended()),
    "private": (Stamped, changed(Stamped(), _seen=date(2030, 1, 1))),
    "defaults of other types": (Sloppy, Sloppy()),
    "extra": (Open, Open(name="n", more=(date.max,))),
    "init=False": (Counted, changed(Counted("n"), count=3)),
    "zone": (datetime, MORNING),
    "fold": (list[datetime], [datetime(2030, 10, 27, 2, 30, tzinfo=zone, fold=1) for zone in (BERLIN, None)]),
    "skipped hour": (datetime, datetime(2030, 3, 31, 2, 30, tzinfo=BERLIN)),
    "odd offset": (datetime, datetime(2030, 1, 1, tzinfo=timezone(timedelta(seconds=3208)))),
    "zone of a time": (time, time(9, tzinfo=BERLIN)),
    "subclassed dataclass": (Refund, PartialRefund(5, Decimal("0.50"))),
    "subclassed model": (dict[str, Dog], {"a": Puppy(born=date(2030, 1, 1))}),
    "enums": (list[str | int | Colour | Light | Level], [Colour.RED, Light.RED, "red", Level.LOW, 1]),
    "enum of None": (Light, Light.OFF),
    "flags": (Right, Right.READ | Right.WRITE),
    "texts": (
        list[str | Decimal | UUID | date | datetime | timedelta | Path | IPv4Address],
        [Decimal("1.10"), UUID(int=1), date.max, datetime(2030, 1, 1), timedelta(-1, 1, 1), Path("a"), IPv4Address(1)],
    ),
    "numbers": (list[float | Decimal | int], [Decimal(1), 1.0, 10**400]),
    "containers": (list[list[int] | tuple[int, ...] | set[int] | deque[int]], [(1,), {2}, [3], deque([4]), ()]),
    "bounded deque": (deque[datetime], deque([MORNING], maxlen=3)),
    "sequence": (Sequence[int], (1, 2)),
    "ordered": (OrderedDict[str, int], OrderedDict(b=1, a=2)),
    "keys": (dict[str | int | None, int], {1: 1, "2": 2, None: 3}),
    "zoned keys": (dict[datetime, bytes], {MORNING: b"\0"}),
    "set members": (frozenset[Charge | Refund | None], frozenset({Charge(1), Refund(1), Refund(2), None})),
    "generic model": (Page[Charge | Refund], Page[Charge | Refund](items=[Refund(1)])),
    "generic dataclass": (Box[datetime], Box(MORNING)),
    "root model": (Times, Times([MORNING, MORNING.astimezone(UTC)])),
    "recursive": (Tree, Tree(at=MORNING, children=[Tree(at=MORNING)])),
    "named tuple": (Span | tuple[datetime, int], Span(MORNING)),
    "typed dict": (Meeting, {"at": MORNING}),
    "new type": (str | UserId, UUID(int=7)),
    "lossy serializer": (Annotated[float, PlainSerializer(round)], 1.25),
    "literal": (Literal["red", Light.RED], Light.RED),
    "the mark": (dict[str, Any], {"$notes": {"value": 1}, "$value": 2}),
}


def portrait(value):
    """All that can be told of a value, as text."""
    if isinstance(value, BaseModel):
        inside = dict(value), sorted(value.model_fields_set), value.__pydantic_private__
    elif dataclasses.is_dataclass(value):
        inside = getattr(value, "__dict__", None) or {name: getattr(value, name) for name in value.__slots__}
    elif isinstance(value, dict):
        inside = sorted(f"{portrait(key)}: {portrait(part)}" for key, part in value.items())
        return f"{type(value).__name__}{inside}"
    elif isinstance(value, list | tuple | deque | set | frozenset):
        order = sorted if isinstance(value, set | frozenset) else list
        return f"{type(value).__name__}({', '.join(order(map(portrait, value)))}){getattr(value, 'maxlen', '')}"
    elif isinstance(value, datetime | time):
        return f"{type(value).__name__}({value.isoformat()} {getattr(value.tzinfo, 'key', None)} {value.fold})"
    else:
        return repr(value)
    return f"{type(value).__name__}({portrait(inside)})"


app = surefoot.App()
SHOW, GIVE = {}, {}


def _declare(name, annotation, sent):
    def show(ctx, value: annotation) -> str:
        return portrait(value)

    def give(ctx=None) -> annotation:
        return sent

    SHOW[name], GIVE[name] = app.task(f"show {name}")(show), app.task(f"give {name}")(give)


for _name, _case in CASES.items():
    _declare(_name, *_case)


@app.task("pipeline")
async def pipeline(ctx: surefoot.AsyncContext) -> dict[str, dict[str, str]]:
    """Each value as a replay sees it."""
    seen = {
        "step": [await ctx.step(f"step {name}", GIVE[name].fn) for name in CASES],
        "once": [await ctx.once(f"once {name}", GIVE[name].fn) for name in CASES],
        "thread": [await ctx.step(f"thread {name}", asyncio.to_thread, GIVE[name].fn) for name in CASES],
        "child": await ctx.gather("children", [GIVE[name].job() for name in CASES]),
        "signal": [await ctx.wait_for(name, annotation) for name, (annotation, _) in CASES.items()],
    }
    return {place: dict(zip(CASES, map(portrait, values), strict=True)) for place, values in seen.items()}


@app.task("echo")
def echo(ctx: surefoot.Context, at: datetime) -> datetime:
    return at


def lose_answer() -> Charge | Refund:
    raise ConnectionError


@app.task("doubt", guarantee="at_most_once", isolated=False)
def doubt(ctx: surefoot.Context) -> Charge | Refund:
    raise surefoot.Uncertain("lost")


@app.task("doubt once")
def doubt_once(ctx: surefoot.Context) -> str:
    return portrait(ctx.once("pay", lose_answer))
