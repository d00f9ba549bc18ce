"""Which files count as code.

Python's own folders and those of installed packages are readable whole. A project's folder is not, since it holds
`.env` and the like: there each module is allowed by itself.
"""

import glob
import importlib.util
import os
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterator
from importlib import machinery
from typing import NamedTuple

from surefoot.sandbox.messages import Plan

_SUFFIXES = (*machinery.EXTENSION_SUFFIXES, *machinery.SOURCE_SUFFIXES, *machinery.BYTECODE_SUFFIXES)
_LIBRARY_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64")
_SYSTEM_DATA = (
    *("/dev/random", "/dev/urandom", "/dev/zero"),
    *("/etc/fonts", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"),
    *("/etc/apache2/mime.types", "/etc/httpd/conf/mime.types", "/usr/local/etc/mime.types"),
    *("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
    *("/usr/lib/locale", "/usr/local/share/fonts", "/usr/share/color", "/usr/share/fonts", *zoneinfo.TZPATH),
)


class Readable(NamedTuple):
    whole: set[str]  # files, and folders with all that is beneath them
    listed: set[str]  # folders whose names may be seen


def search_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]


def loaded_packages() -> list[str]:
    """Where the caller's top-level modules are. Namespace packages and editable installs show in no other way."""
    places: list[str] = []
    for name, module in list(sys.modules.items()):
        if "." not in name and (spec := getattr(module, "__dict__", {}).get("__spec__")):
            places += spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
    return [os.path.abspath(place) for place in places]


def readable(plan: Plan) -> Readable:
    installed = {*filter(_is_installed, sys.path), os.path.dirname(os.path.dirname(__file__))}
    found = Readable({*installed, *_SYSTEM_DATA, *_shared_libraries(), *plan.reads, plan.file}, set())
    for root in set(sys.path) - installed:
        for entry in _entries(root):
            if entry.name == "__pycache__" or os.path.isfile(os.path.join(entry, "__init__.py")):
                _add_package(entry.path, found)
            elif entry.name.endswith(_SUFFIXES) and entry.is_file():
                found.whole.add(entry.path)
    for place in plan.packages:
        if os.path.isfile(place):
            found.whole.add(place)
        elif os.path.dirname(place) not in installed:
            _add_package(place, found)
    return found


def _is_installed(entry: str) -> bool:
    return (
        os.path.basename(entry) in ("site-packages", "dist-packages", "lib-dynload")
        or entry in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
        or os.path.isfile(entry)  # an archive of modules
    )


def _shared_libraries() -> Iterator[str]:
    if multiarch := sysconfig.get_config_var("MULTIARCH"):
        yield from (f"/lib/{multiarch}", f"/usr/lib/{multiarch}")
    folders = [*_LIBRARY_FOLDERS, f"{sys.base_prefix}/lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    for folder in {os.path.realpath(folder) for folder in folders if folder}:
        yield from filter(os.path.isfile, glob.glob(f"{glob.escape(folder)}/*.so*"))


def _add_package(folder: str, found: Readable) -> None:
    folder = os.path.realpath(folder)
    if folder in found.listed:
        return
    found.listed.add(folder)
    for entry in _entries(folder):
        if entry.is_dir():
            if entry.name.isidentifier() and entry.name != "node_modules":
                _add_package(entry.path, found)
        elif entry.name.endswith(_SUFFIXES):
            found.whole.add(entry.path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:  # what cannot be listed cannot be imported from either
        return []


def find_without_listing() -> None:
    """Python's finder lists each folder of `sys.path`, and the right to do so would show every name beneath it."""
    for root in sys.path:
        if not _is_installed(root):
            sys.path_importer_cache[root] = _Finder(root)


class _Finder:
    def __init__(self, root: str) -> None:
        self._root = root

    def find_spec(self, name: str, target: object = None, /) -> machinery.ModuleSpec | None:
        base = os.path.join(self._root, name.rpartition(".")[2])
        for file in (stem + suffix for stem in (os.path.join(base, "__init__"), base) for suffix in _SUFFIXES):
            if os.path.isfile(file):
                return importlib.util.spec_from_file_location(name, file)
        if not os.path.isdir(base):
            return None
        namespace = machinery.ModuleSpec(name, None)
        namespace.submodule_search_locations = [base]
        return namespace
