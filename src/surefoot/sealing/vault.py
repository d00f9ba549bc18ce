"""Sealing with Vault. Content is encrypted here with a data key, and only that key travels to Vault to be wrapped."""

import functools

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from nacl.utils import random

from surefoot.errors import ConfigurationError, Sealed
from surefoot.sealing.cached import Cached
from surefoot.sealing.envelope import VAULT_PATH, Envelope, Sealer, damaged
from surefoot.sealing.settings import VAULT_KEY, Settings, split_keys
from surefoot.sealing.transit import Transit

KEPT_DATA_KEYS = 4096


class Vault:
    def __init__(self, settings: Settings) -> None:
        self._keys = [key if "/" in key else f"transit/{key}" for key in split_keys(settings.vault_keys)]
        if not all(map(VAULT_PATH.fullmatch, self._keys)):
            raise ConfigurationError(f"{VAULT_KEY} must name a Transit key as MOUNT/NAME, such as transit/surefoot")
        self._transit = Transit(settings)
        # What seals is never used to open, so Vault's policy alone says who opens.
        self._sealer = Cached(self._new_sealer)
        self._opener = functools.lru_cache(KEPT_DATA_KEYS)(self._new_opener)

    async def sealer(self, *, awaited: bool) -> Sealer:
        return await self._sealer.get(awaited=awaited)

    async def open(self, envelope: Envelope, *, awaited: bool) -> bytes:
        # An envelope comes from outside, and must not choose where this process's token is used.
        if envelope.key not in self._keys:
            raise Sealed(
                f"the content is sealed with Vault's key {envelope.key}, which {VAULT_KEY} does not name: "
                "add it, after a comma"
            )
        data_key = await self._opener(envelope.key, envelope.wrapped).get(awaited=awaited)
        try:
            return SecretBox(data_key).decrypt(envelope.data)
        except CryptoError:
            raise damaged("it does not open with its data key") from None

    def _new_sealer(self) -> Sealer:
        key, data_key = self._keys[0], random(SecretBox.KEY_SIZE)
        return Sealer(SecretBox(data_key).encrypt, vault=key, wrapped=self._transit.wrap(key, data_key))

    def _new_opener(self, key: str, wrapped: str) -> Cached[bytes]:
        return Cached(lambda: self._transit.unwrap(key, wrapped))
