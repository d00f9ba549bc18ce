"""Tasks whose function takes the items of many jobs in one call."""

import inspect
import operator
import types
import typing
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

from surefoot._client.client import Client
from surefoot._client.task import Task
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._serialization.codec import Arguments, Codec
from surefoot._serialization.hints import resolve, return_annotation, task_parameters
from surefoot.errors import InvalidInput

_LARGEST = 10_000


class BatchTask(Task[..., Any]):
    """`arguments` and `result` are those of one job: `{"item": ...}`, and its place in the returned list."""

    def __init__(
        self, client: Client, fn: Callable[..., Any], kind: str, *, size: int, wait: Duration, **options: Any
    ) -> None:
        if not isinstance(size, int) or isinstance(size, bool) or not 1 <= size <= _LARGEST:
            validation.refuse("a batch's size", f"a whole number from 1 to {_LARGEST}", size)
        super().__init__(client, fn, kind, **options)
        self.batch_size, self.batch_wait = int(size), validation.seconds("a batch's wait", wait)
        parameters = task_parameters(fn)
        if len(parameters) != 1 or parameters[0].kind is inspect.Parameter.VAR_KEYWORD:
            raise InvalidInput(
                f"batch {kind} must take the context and one list, as in `def run(ctx: surefoot.BatchContext, "
                "items: list[Page])`: put all that a job needs into its item"
            )
        [self.items] = parameters
        try:
            hints = self._hints()
        except InvalidInput:  # they name what the module defines further down, and are checked at first use
            return
        self._of_one_job(*hints)

    @cached_property
    def arguments(self) -> Arguments:
        def one_job(ctx: object, item: object) -> None: ...

        one_job.__annotations__["item"] = self._of_one_job(*self._hints())[0]
        return Arguments(one_job, self.kind)

    @cached_property
    def result(self) -> Codec:
        return Codec(self._of_one_job(*self._hints())[1], f"the result of {self.kind}")

    def _hints(self) -> tuple[Any, Any]:
        return resolve(self.fn, {"items": self.items.annotation})["items"], return_annotation(self.fn)

    def _of_one_job(self, items: Any, returned: Any) -> tuple[Any, Any]:
        """The annotations of its item and of its result."""
        if (item := _element(items)) is None:
            raise InvalidInput(f"batch {self.kind} gets a list: annotate `{self.items.name}` as in `list[Page]`")
        outcomes = [each if each is types.NoneType else _element(each) for each in _alternatives(returned)]
        if None in outcomes:
            raise InvalidInput(
                f"batch {self.kind} must return a list with an outcome for each item, or None: "
                "annotate it as in `-> list[Vector | Exception]`"
            )
        results = [each for outcome in outcomes for each in _alternatives(outcome) if not _is_exception(each)]
        return item, reduce(operator.or_, results) if results else types.NoneType


def _element(hint: Any) -> Any:
    """What a list of this annotation holds, or None if it is no list."""
    if hint is not Any and (typing.get_origin(hint) or hint) not in (list, Sequence):
        return None
    return next(iter(typing.get_args(hint)), Any) or types.NoneType


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _is_exception(hint: Any) -> bool:
    return isinstance(origin := typing.get_origin(hint) or hint, type) and issubclass(origin, BaseException)
