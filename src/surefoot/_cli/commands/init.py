"""The command `init`: the settings and the directory that a deployment needs, where they are missing."""

import secrets
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from surefoot._cli.envfile import EnvFile, spelled
from surefoot._cli.terminal import plain, say, warn
from surefoot._db.address import find_address
from surefoot.errors import ConfigurationError, NoDatabase
from surefoot.files import Files
from surefoot.files.location import URL_VARIABLE as FILES
from surefoot.sealing import new_key_pair
from surefoot.sealing.settings import PRIVATE_KEY, PUBLIC_KEY, VAULT_KEY, split_keys

_ENV = Path(".env")
_OWN_FILES = Path(".surefoot/files")


def init() -> None:
    """Add missing settings and new keys to .env, and make the files directory. Prints no secret."""
    done = []
    with EnvFile.locked(_ENV) as env:
        missing = _credentials(env) | _files(env) | _keys(env)
        if env.make_private():
            done.append("Made .env readable by its owner alone.")
        if missing:
            env.add(missing)
            done.append(f"Added to .env: {', '.join(missing)}.")
        directory = _directory_of(missing.get(FILES) or env.get(FILES))
        if directory and _make_directory(directory):
            done.append(f"Made the private directory {plain(str(directory))}.")
    say(*done or ["Nothing is missing."])
    if "DB_PASSWORD" in missing:
        say("The DB_ settings are for the PostgreSQL of deploy/compose.yaml. For another, set SUREFOOT_DATABASE_URL.")
    if PRIVATE_KEY in missing:
        say(f"Back up {PRIVATE_KEY}: encrypted jobs are lost without it. Give producers only {PUBLIC_KEY}.")
    if _git_would_add(_ENV):
        warn("git does not ignore .env: add it to .gitignore")


def _credentials(env: EnvFile) -> dict[str, str]:
    """Without DB_HOST these choose no database, so `surefoot dev` still starts its own."""
    if _database_is_set():
        return {}
    wanted = {"DB_PORT": "5432", "DB_USERNAME": "surefoot", "DB_PASSWORD": secrets.token_hex(24)}
    return {name: value for name, value in wanted.items() if not env.get(name)}


def _database_is_set() -> bool:
    try:
        find_address(None)
    except ConfigurationError as error:
        return not isinstance(error, NoDatabase)
    return True


def _files(env: EnvFile) -> dict[str, str]:
    if env.get(FILES):
        return {}
    absolute = str(_OWN_FILES.absolute())
    return {FILES: absolute if spelled(absolute) else str(_OWN_FILES)}


def _keys(env: EnvFile) -> dict[str, str]:
    public, private = env.get(PUBLIC_KEY), env.get(PRIVATE_KEY)
    if env.get(VAULT_KEY) or (public and not private):  # a new private key would not fit a producer's public one
        return {}
    if find_spec("nacl") is None:
        warn("made no keys: for encrypted tasks, install surefoot with its `encryption` extra and run this again")
        return {}
    if not private:
        pair = new_key_pair()
        return {PUBLIC_KEY: pair.public, PRIVATE_KEY: pair.private}

    from surefoot.sealing.pairs import public_key_of

    if not public:
        return {PUBLIC_KEY: public_key_of(private)}
    if split_keys(public)[0] not in map(public_key_of, split_keys(private)):
        warn(f"no key in {PRIVATE_KEY} opens what {PUBLIC_KEY} seals: correct one, or delete {PUBLIC_KEY}")
    return {}


def _directory_of(url: str) -> Path | None:
    if "$" in url:  # left to a variable that is not set here
        return None
    try:
        return Files(url).directory
    except ConfigurationError as error:
        warn(error)
        return None


def _make_directory(directory: Path) -> bool:
    """Whether that changed anything. A directory of the user's choice keeps its mode: others may have to use it."""
    existed, own = directory.is_dir(), directory == _OWN_FILES.absolute()
    directory.mkdir(0o700, parents=True, exist_ok=True)
    if own and not (ignore := directory.with_name(".gitignore")).exists():
        ignore.write_text("*\n")
    if existed and directory.stat().st_mode & 0o077:
        if own:
            directory.chmod(0o700)
            return True
        warn(f"other users have access to {directory}: unless they need it, `chmod 700` it")
    return not existed


def _git_would_add(path: Path) -> bool:
    git = shutil.which("git")
    return git is not None and subprocess.run([git, "check-ignore", path], capture_output=True).returncode == 1
