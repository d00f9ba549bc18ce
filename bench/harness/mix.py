"""The jobs of an application: many kinds and tenants, of which a few make most of the traffic."""

import hashlib
import json
import random
from dataclasses import dataclass

from harness.home import HOME
from harness.shape import Shape


@dataclass(frozen=True)
class Mix:
    seed: int
    kinds: int = 20
    skew: float = 1.0  # the nth most common kind or tenant has the weight 1 / n ** skew

    @classmethod
    def varied(cls, seed):
        """One that nobody has tuned to."""
        chance = random.Random(seed)
        return cls(seed, kinds=round(4 * 50 ** chance.random()), skew=round(chance.uniform(0.3, 1.7), 2))

    def shape(self, n, tenants=0, **rest):
        """Draws a kind and a tenant for each of `n` jobs. One of every two kinds, by rank, is sync."""
        chance = random.Random(self.seed)
        styles = [style for _ in range(0, self.kinds, 2) for style in chance.sample(["sync", "async"], 2)]
        kinds = [f"{styles[rank]}_{rank}" for rank in range(self.kinds)]
        owners = [f"tenant-{rank}" for rank in range(tenants)] or [None]
        text = json.dumps(list(zip(self.draw(chance, kinds, n), self.draw(chance, owners, n), strict=True)))
        path = HOME / "draws" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
        path.parent.mkdir(exist_ok=True)
        if not path.exists():
            path.write_text(text)
        return Shape(kinds=tuple(kinds), draws=str(path), drawn_tenants=tenants, **rest)

    def draw(self, chance, names, n):
        return chance.choices(names, [rank**-self.skew for rank in range(1, len(names) + 1)], k=n)
