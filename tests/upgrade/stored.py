"""Keeping what 0.1 stored, and bringing it back as if its last worker had stopped a given time ago."""

import gzip
import json
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

from tests.support.site import ROOT
from tests.upgrade.reading import as_json

STORED = Path(__file__).parent / "from_0_1"
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d")
_EXPIRY = re.compile(r"(?<=/expiry/)\d{6}/\d{3}/(\d{14})")


def put_away(site, seen, folder=STORED):
    site.sql("update surefoot.worker set host = 'host'")
    dump = subprocess.check_output([site.postgres.bin_dir / "pg_dump", "--no-owner", site.url], text=True)
    portable = re.sub(r"(?m)^(\\(un)?restrict|SET transaction_timeout) .*\n", "", dump)
    for name, text in ("database.sql.gz", portable), ("seen.json.gz", json.dumps(as_json(seen), indent=1)):
        (folder / name).write_bytes(gzip.compress(text.replace(str(ROOT), "/srv/app").encode()))  # in tracebacks


def bring_back(site, store, ago, folder=STORED, owner="none"):
    """Gives what 0.1 read there."""
    dump, seen = (
        gzip.decompress((folder / name).read_bytes()).decode() for name in ("database.sql.gz", "seen.json.gz")
    )
    age = site.value("select now()") - datetime.fromisoformat(json.loads(seen)["at"])
    shift = timedelta(seconds=int(age.total_seconds() - ago) - 1)
    seen = json.loads(_shifted(seen, shift))

    for role in sorted(set(re.findall(r"TO (upgraded_\w+)", dump))):
        if not site.sql("select 1 from pg_roles where rolname = %s", role):
            site.sql(f"create role {role} login")
    psql = [site.postgres.bin_dir / "psql", "--quiet", "--single-transaction", "-v", "ON_ERROR_STOP=1", site.url]
    script = f"set role {owner};\n{_shifted(dump, shift)}"
    subprocess.run(psql, input=script, text=True, check=True, stdout=subprocess.DEVNULL)
    site.sql("update surefoot.ready r set due = surefoot.epoch(j.run_at) from surefoot.job j where j.id = r.id")
    # It stands for a database that never moved, though its server has been restarted.
    site.sql("set search_path = surefoot; update identity set traits = traits(); reset search_path")

    for path, content in seen["store"].items():
        (store / path).parent.mkdir(parents=True, exist_ok=True)
        (store / path).write_text(content)
    return seen


def _shifted(text, shift):
    def time(match):
        return (datetime.fromisoformat(match[0]) + shift).isoformat(match[1])

    def expiry(match):
        due = f"{int(match[1]) + shift // timedelta(milliseconds=1):014d}"
        return f"{due[:6]}/{due[6:9]}/{due}"

    return _EXPIRY.sub(expiry, _TIME.sub(time, text))
