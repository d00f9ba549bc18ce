"""Random generators that an import has seeded from the system, and which would give each fork the same numbers.

Python itself looks after the functions of `random`. A generator with a seed of the app's choice is left as it is.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_CHOSEN_BITS = 64  # NumPy takes 128 from the system


class Seeds:
    def __init__(self) -> None:
        self._pythons: dict[int, random.Random] = {}
        self._numpys: list[Any] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A `Random` does not remember where its seed came from."""
        seed = random.Random.seed

        def noting(generator: random.Random, a: Any = None, version: int = 2) -> None:
            self._pythons.pop(id(generator), None)
            if a is None:
                self._pythons[id(generator)] = generator
            seed(generator, a, version)

        random.Random.seed = noting  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            random.Random.seed = seed  # type: ignore[method-assign]

    def find_in(self, objects: list[Any]) -> None:
        if numpy_random := sys.modules.get("numpy.random"):
            self._numpys = [each for each in objects if issubclass(type(each), numpy_random.BitGenerator)]
            self._numpys = [each for each in self._numpys if _is_from_system(getattr(each, "seed_seq", None))]

    def renew(self) -> None:
        for generator in self._pythons.values():
            random.Random.seed(generator)
        for bits in self._numpys:
            bits.__init__()


def _is_from_system(sequence: Any) -> bool:
    entropy = getattr(sequence, "entropy", None)
    return isinstance(entropy, int) and entropy.bit_length() > _CHOSEN_BITS
