"""Sealing and opening with this process's keys. Unless `awaited`, a coroutine here blocks and never suspends."""

from typing import NamedTuple

from surefoot._db.session import blocking
from surefoot._serialization.annotated import as_plain
from surefoot.errors import InvalidInput
from surefoot.sealing import keyring
from surefoot.sealing.envelope import Sealer, damaged, parse
from surefoot.sealing.settings import require


class KeyPair(NamedTuple):
    public: str
    private: str


def new_key_pair() -> KeyPair:
    """Values for SUREFOOT_PUBLIC_KEY and SUREFOOT_PRIVATE_KEY."""
    require("nacl", "encryption")
    from surefoot.sealing.pairs import new_private_key, public_key_of

    private = new_private_key()
    return KeyPair(public_key_of(private), private)


async def sealer(*, awaited: bool) -> Sealer:
    return await keyring.current().sealer(awaited=awaited)


async def open(envelope: str, *, awaited: bool) -> str:
    parsed = parse(envelope)
    text = _text(await keyring.current().open(parsed, awaited=awaited))
    return text if parsed.has_notes else as_plain(text)


def why_closed() -> str | None:
    """Why this process can open nothing, if that is plain without asking the key service."""
    return keyring.current().why_closed


def seal(data: str | bytes) -> str:
    """Encrypt text or bytes, and return an envelope: JSON text that only `unseal` with the workers' key can read."""
    return blocking(_seal(data, awaited=False))


async def aseal(data: str | bytes) -> str:
    """The async version of `seal`."""
    return await _seal(data, awaited=True)


def unseal(envelope: str | bytes) -> str | bytes:
    """The text or bytes that `seal` was given. Raises `Sealed` if this process has no key for them."""
    return blocking(_unseal(envelope, awaited=False))


async def aunseal(envelope: str | bytes) -> str | bytes:
    """The async version of `unseal`."""
    return await _unseal(envelope, awaited=True)


async def _seal(data: str | bytes, *, awaited: bool) -> str:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise InvalidInput(f"seal takes text or bytes, not {type(data).__name__}: encode it first, as with json.dumps")
    current = await sealer(awaited=awaited)
    return current.seal(data, plain=True) if isinstance(data, str) else current.seal_bytes(bytes(data))


async def _unseal(envelope: str | bytes, *, awaited: bool) -> str | bytes:
    if not isinstance(envelope, str | bytes):
        raise InvalidInput(f"unseal takes the text that seal gave, not {type(envelope).__name__}: store it as text")
    parsed = parse(envelope)
    data = await keyring.current().open(parsed, awaited=awaited)
    return data if parsed.is_bytes else _text(data)


def _text(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise damaged("what it holds is not UTF-8") from None
