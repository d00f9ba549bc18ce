"""Arguments on their way in. They come from the trusted side, so once validated they can travel as a pickle."""

import functools
import inspect
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from surefoot._serialization.hints import resolve, signature
from surefoot._serialization.patches import for_sender
from surefoot.errors import InvalidInput
from surefoot.files import File
from surefoot.sandbox.result_notes import ResultNotes


class Signature:
    """A function's annotations, ready to validate with."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._name = fn.__qualname__
        self._signature = signature(fn)
        parameters = self._signature.parameters.values()
        hints = resolve(fn, {p.name: p.annotation for p in parameters} | {"return": self._signature.return_annotation})
        try:
            self._adapters = {p.name: _adapter(p, hints[p.name]) for p in parameters}
            self.result: TypeAdapter[Any] = TypeAdapter(hints["return"])
            self.notes = ResultNotes(hints["return"], self.result)
        except PydanticUserError as error:
            reason = error.message.partition(". Set `arbitrary")[0]
            raise InvalidInput(
                f"an annotation of {self._name} is not data ({reason}): use plain data, dataclasses or pydantic models"
            ) from None

    def validate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InvalidInput(f"the arguments of {self._name}: {error}") from None
        for name, value in bound.arguments.items():
            try:
                bound.arguments[name] = self._adapters[name].validate_python(value)
            except ValidationError as error:
                raise InvalidInput(f"the arguments of {self._name}: {faults(error, name)}") from None
        return bound


signature_of = functools.cache(Signature)


def _adapter(parameter: inspect.Parameter, hint: Any) -> Any:
    if parameter.kind is parameter.VAR_POSITIONAL:
        hint = tuple[hint, ...]
    elif parameter.kind is parameter.VAR_KEYWORD:
        hint = dict[str, hint]
    adapter = TypeAdapter(hint)
    return for_sender(adapter.core_schema, adapter)


def faults(error: ValidationError, whole: str) -> str:
    """Names the first few fields at fault, but never their values."""
    found = error.errors(include_url=False, include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, (whole, *fault['loc'])))}: {fault['msg']}" for fault in found)


def write(bound: inspect.BoundArguments, stream: BinaryIO, inputs: Path) -> dict[Path, Path]:
    """Copy each `Path` and `File`, however deep it lies, into `inputs`. Returns the original of each copied path."""
    pickler = _Pickler(stream, inputs)
    try:
        pickler.dump((bound.args, bound.kwargs))
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, InvalidInput):
            raise
        raise InvalidInput(f"an argument cannot enter the sandbox ({error}): pass data, a Path or a File") from None
    stream.flush()
    return pickler.originals


def read(stream: BinaryIO) -> tuple[tuple[Any, ...], dict[str, Any]]:
    stream.seek(0)
    args, kwargs = pickle.load(stream)
    return args, kwargs


class _Pickler(pickle.Pickler):
    """Copies, because a child can only narrow what its template may read, and that was fixed before the import."""

    def __init__(self, stream: BinaryIO, inputs: Path) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.originals: dict[Path, Path] = {}
        self._inputs = inputs
        self._copies: dict[Path, Path] = {}
        self._count = 0

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Path):
            return Path, (str(self._copies.get(value) or self._copy_path(value)),)
        if isinstance(value, File):
            return _file_at, (str(self._copy_file(value)), value.path, value.size, value.sha256)
        return NotImplemented

    def _copy_path(self, path: Path) -> Path:
        copy = self._copies[path] = self._place(path.name)
        self.originals[copy] = path
        if path.is_dir():
            if self._inputs.is_relative_to(path.resolve()):
                raise InvalidInput(f"{path} holds the sandbox's own folder: pass the files that the function needs")
            shutil.copytree(path, copy, symlinks=True, copy_function=_copy_if_regular)
        elif path.is_file():
            shutil.copyfile(path, copy)
        elif path.exists():
            raise InvalidInput(f"{path} is neither a file nor a folder: read it, and pass the bytes")
        return copy

    def _copy_file(self, file: File) -> Path:
        copy = self._place(file.name)
        with file.open() as source, copy.open("xb") as target:
            shutil.copyfileobj(source, target)
        return copy

    def _place(self, name: str) -> Path:
        self._count += 1
        folder = self._inputs / str(self._count)
        folder.mkdir(parents=True)
        return folder / ("folder" if name in ("", "..") else name)


def _copy_if_regular(source: str, target: str) -> None:
    if Path(source).is_file():
        shutil.copyfile(source, target)


def _file_at(local_path: str, path: str, size: int | None, sha256: str | None) -> File:
    return File.at(local_path, like=File(path, size, sha256))
