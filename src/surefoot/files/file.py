"""A reference to a stored file: small enough for a payload or a result."""

import os
import re
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from surefoot.errors import InvalidInput
from surefoot.files.paths import check_path
from surefoot.files.reader import Reader, current_store

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

_SHA256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class File:
    """A path relative to a store, with the content's size and SHA-256 if they are known."""

    path: str
    size: int | None = None
    sha256: str | None = None

    if TYPE_CHECKING:
        _home: Reader | Path | None = field(init=False)
    else:
        _home = None  # not a field: it is never compared, shown or serialised

    def __post_init__(self) -> None:
        check_path(self.path)
        if self.size is not None and (type(self.size) is not int or self.size < 0):
            raise InvalidInput("a file's size must be a whole number of bytes, or None if it is unknown")
        if self.sha256 is not None and not (isinstance(self.sha256, str) and _SHA256.fullmatch(self.sha256)):
            raise InvalidInput("a file's sha256 must be 64 lower-case hex digits, or None if it is unknown")

    @classmethod
    def at(cls, local_path: str | os.PathLike[str], *, like: "File") -> Self:
        """A file equal to `like` that is read straight from `local_path`, with no store."""
        return cls(like.path, like.size, like.sha256)._living_in(Path(local_path))

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]

    def open(self) -> BinaryIO:
        """The content, as a seekable binary stream."""
        home = self._home or current_store()
        return home.open("rb") if isinstance(home, Path) else home._open(self)

    def local(self) -> AbstractContextManager[Path]:
        """The content at a path on this machine, for the length of a `with` block."""
        home = self._home or current_store()
        return nullcontext(home) if isinstance(home, Path) else home._local(self)

    def alocal(self) -> AbstractAsyncContextManager[Path]:
        """`local`, for an `async with` block."""
        home = self._home or current_store()
        return nullcontext(home) if isinstance(home, Path) else home._alocal(self)

    def _living_in(self, home: Reader | Path) -> Self:
        object.__setattr__(self, "_home", home)
        return self

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.path, self.size, self.sha256)  # without the store, which may hold credentials

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> "CoreSchema":
        from pydantic_core import PydanticSerializationUnexpectedValue
        from pydantic_core import core_schema as schema

        def optional(inner: "CoreSchema") -> schema.TypedDictField:
            return schema.typed_dict_field(schema.nullable_schema(inner), required=False)

        def validate(value: Any, as_fields: schema.ValidatorFunctionWrapHandler) -> "File":
            if isinstance(value, File):
                return value
            return cls(value) if isinstance(value, str) else cls(**as_fields(value))

        def serialize(file: object) -> dict[str, object]:
            if not isinstance(file, File):  # another member of a union
                raise PydanticSerializationUnexpectedValue(f"expected a File, not {type(file).__name__}")
            return asdict(file)

        fields = schema.typed_dict_schema(
            {
                "path": schema.typed_dict_field(schema.str_schema()),
                "size": optional(schema.int_schema(ge=0, strict=True)),
                "sha256": optional(schema.str_schema(pattern=f"^{_SHA256.pattern}$")),
            },
            extra_behavior="forbid",
        )
        return schema.no_info_wrap_validator_function(
            validate,
            fields,
            json_schema_input_schema=schema.union_schema([schema.str_schema(), fields]),
            serialization=schema.plain_serializer_function_ser_schema(serialize, return_schema=fields),
        )
