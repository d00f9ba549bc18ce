"""A job queue under test: its adapter, and the settings that a spec such as `graphile:batched=0` gives it."""

import json
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

from harness.child import Child, environment
from harness.errors import Invalid, require
from harness.home import ADAPTERS, BENCH, HOME, POSTGRES_URL
from harness.shape import Shape

# Every peer takes these, and an adapter may give one of them another default.
COMMON_SETTINGS = {
    "processes": 1,  # workers to start
    "payload": 70,  # bytes of padding; the other fields add about 30
    "python": None,  # use the environment NAME-VERSION
    "fsync": 1,  # whether Redis syncs every write; PostgreSQL always does
}


def parse_setting(name, text):
    return str(Path(text).resolve()) if name == "checkout" else json.loads(text)


def parse_spec(spec):
    name, *pairs = spec.split(":")
    try:
        return name, {key: parse_setting(key, value) for key, value in (pair.split("=", 1) for pair in pairs)}
    except ValueError:
        raise Invalid(f"cannot read {spec!r}: write name[:setting=JSON]..., as in graphile:batched=0") from None


def find_interpreter(name, python_version):
    """The program that runs this peer's adapter, and the suffix of that language's scripts."""
    if (ADAPTERS / f"peer_{name}.mjs").exists():
        return os.environ.get("PEERS_NODE", HOME / "node/bin/node"), "mjs"
    known = sorted(path.stem.removeprefix("peer_") for path in ADAPTERS.glob("peer_*"))
    require(name in known, f"no adapter for {name!r}: the peers are {', '.join(known)}")
    if python_version:
        return HOME / f"venv/{name}-{python_version}/bin/python", "py"
    return os.environ.get(f"PYTHON_{name.upper()}", HOME / f"venv/{name}/bin/python"), "py"


class Peer:
    def __init__(self, name, overrides):
        self.name, self.overrides = name, overrides
        self.interpreter, self.suffix = find_interpreter(name, overrides.get("python"))
        require(os.path.exists(self.interpreter), f"{self.interpreter} is missing: run bench/setup.sh")
        self.source = Path(overrides.get("checkout", BENCH.parent)) / "src"
        require((self.source / "surefoot").is_dir(), f"{self.source.parent} is no checkout of surefoot")
        self.meta = self.meta_for(Shape())
        defaults = COMMON_SETTINGS | self.meta["settings"]
        require(overrides.keys() <= defaults.keys(), f"the settings of {name} are {', '.join(defaults)}")
        self.settings = defaults | overrides

    def meta_for(self, shape):
        with self.start(POSTGRES_URL + "unused", shape, "meta") as child:
            return {"backend": "postgresql", "features": [], **child.expect("meta")}

    def import_path(self):
        """It comes before the checkout that setup.sh installed, and lets the peer's own commands find the adapter."""
        return {"PYTHONPATH": os.pathsep.join(map(str, [ADAPTERS, self.source]))}

    def but(self, **overrides):
        return Peer(self.name, self.overrides | overrides)

    def start(self, url, shape, command, *arguments, number=1):
        env = {
            "BENCH_URL": url,
            "BENCH_SET": json.dumps(self.overrides),
            "BENCH_SHAPE": json.dumps(asdict(shape)),
            **self.import_path(),
        }
        argv = [self.interpreter, ADAPTERS / f"shim.{self.suffix}", f"peer_{self.name}", command, *arguments]
        return Child(argv, env, log=HOME / "logs" / f"{self.name}.{command}.{number}.log")

    def import_ms(self):
        """How long a new process takes to import the package alone."""
        module = self.meta.get("module", self.meta["package"])
        argv = [self.interpreter, ADAPTERS / f"import_time.{self.suffix}", module]
        return float(subprocess.check_output(argv, env=environment(**self.import_path())))

    def description(self):
        keys = ("version", "runtime", "backend", "history", "guarantee")
        return {key: self.meta[key] for key in keys} | {"settings": self.settings}
