import hashlib
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from surefoot import InvalidInput
from surefoot.dev.demo import sources
from surefoot.dev.demo.audit import Evidence, Job, Row, audit
from surefoot.dev.demo.sources import find_sources, path_of

# The demo, with a row stored twice before it counts.
SABOTAGED = """
from surefoot._cli import main
from surefoot.dev.demo import story

def gather_evidence(stage, gather=story.gather_evidence):
    stage.conn.execute("insert into hashes select * from hashes")
    return gather(stage)

story.gather_evidence = gather_evidence
main()
"""


def test_works_on_awkward_files_and_on_no_database_but_its_own(blank_site, project, launch):
    files = {
        "a.py": b"def one(): ...\nasync def two(): ...\n",
        "binary.py": bytes(range(256)),
        "deep.py": b"-" * 100_000 + b"1",
        "e [bold]\n\x1b[2J %41 é.py": b"",
        "picture.png": b"\x89PNG",
        "unparsable.py": b"def (:",
        os.fsdecode(b"z\xff") if sys.platform == "linux" else "z": b"",
    }
    folder = project / "files"
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    os.mkfifo(folder / "pipe.py")
    (folder / "loop").symlink_to(folder)
    (project / ".env").write_text(f"DATABASE_URL='{blank_site.url}'")

    elsewhere = {"PGHOSTADDR": "127.0.0.1", "PGSERVICE": "absent", "SUREFOOT_DATABASE_URL": blank_site.url}
    demo = launch("demo", "files", PYTHONIOENCODING="ascii", **elsewhere)
    assert demo.process.wait(100) == 0
    text = " ".join(demo.output.split())
    assert "at_least_once running -> queued (lost) -> running -> succeeded Ran again." in text
    assert "Committed once. The table has 1 row for it, from run 2." in text
    assert "at_most_once running -> uncertain (lost) Became uncertain. The outbox has 1 message for it." in text
    assert "Found 2 functions in 2 lines of 2 modules. Not parsed as Python: 5 files." in text
    assert r"'e [bold]\n\x1b[2J %41 \xe9.py'" in text
    assert "\x1b" not in text
    assert blank_site.value("select to_regnamespace('surefoot')") is None
    assert sorted(os.listdir(project)) == [".env", "files"]


def test_wrong_totals_fail_the_command(project):
    (project / "only.py").touch()
    demo = subprocess.run([sys.executable, "-c", SABOTAGED, "demo", project], capture_output=True, text=True)
    assert (demo.returncode, demo.stderr) == (1, "")
    assert [line.split()[1] for line in demo.stdout.splitlines() if "WRONG" in line] == ["hash:"]
    assert "Committed once" not in demo.stdout


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_leaves_nothing_behind_when_stopped(launch, tmp_path, number, code):
    (tmp_path / "tmp").mkdir()
    demo = launch("demo", TMPDIR=str(tmp_path / "tmp")).says("Started a worker")
    assert demo.end(number) == code
    assert os.listdir(tmp_path / "tmp") == []
    assert "Traceback" not in demo.output


class TestAudit:
    @pytest.fixture(autouse=True)
    def honest_run(self, tmp_path):
        for name in "ab":
            (tmp_path / name).write_text(name)
        self.digests = find_sources(tmp_path).digests
        self.calm, self.doomed = self.digests
        again = [Job(self.calm, "succeeded", 1, None), Job(self.doomed, "succeeded", 2, None)]
        self.evidence = Evidence(
            {"parse": [*again], "hash": [*again], "notify": [again[0], Job(self.doomed, "uncertain", 1, None)]},
            [Row(file, sha256, 1) for file, sha256 in self.digests.items()],
            Counter(self.digests.keys()),
        )
        assert self.broken() == []

    def broken(self):
        return [kind for kind, check in audit(self.evidence, self.digests, self.doomed).items() if not check.passed]

    @pytest.mark.parametrize("kind", ["parse", "hash", "notify"])
    def test_a_lost_job(self, kind):
        del self.evidence.jobs[kind][0]
        assert self.broken() == [kind]

    @pytest.mark.parametrize("kind", ["parse", "hash", "notify"])
    def test_a_kill_that_missed(self, kind):
        self.evidence.jobs[kind][1] = Job(self.doomed, "succeeded", 1, None)
        assert self.broken() == [kind]

    def test_a_missing_row(self):
        self.evidence.rows.pop()
        assert self.broken() == ["hash"]

    def test_a_wrong_hash_unless_the_file_has_changed(self):
        self.evidence.rows[0] = Row(self.calm, hashlib.sha256(b"new").hexdigest(), 1)
        assert self.broken() == ["hash"]
        path_of(self.calm).write_text("new")
        assert self.broken() == []

    @pytest.mark.parametrize("messages", [0, 2])
    def test_a_message_lost_or_repeated(self, messages):
        self.evidence.sent[self.calm] = messages
        assert self.broken() == ["notify"]


class TestSources:
    def test_the_default_is_the_standard_library(self):
        paths = list(map(path_of, find_sources(None).digests))
        assert "argparse.py" in [path.name for path in paths]
        assert {path.suffix for path in paths} == {".py"}

    @pytest.mark.parametrize(
        ("name", "message"), [("absent", "No such file"), (".hidden", "Not a directory"), ("", "no readable file")]
    )
    def test_refuses_what_has_no_files(self, tmp_path, name, message):
        (tmp_path / ".hidden").touch()
        with pytest.raises(InvalidInput, match=message):
            find_sources(tmp_path / name)

    @pytest.mark.parametrize(("limit", "value", "kept"), [("MOST_FILES", 2, "ab"), ("MOST_BYTES", 5, "ac")])
    def test_takes_only_so_much(self, tmp_path, monkeypatch, limit, value, kept):
        monkeypatch.setattr(sources, limit, value)
        for name, size in {"a": 3, "b": 3, "c": 2}.items():
            (tmp_path / name).write_bytes(bytes(size))
        found = find_sources(tmp_path)
        assert [path_of(file).name for file in found.digests] == list(kept)
        assert found.capped

    @pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
    def test_counts_what_it_cannot_read(self, tmp_path):
        (tmp_path / "open").touch()
        (tmp_path / "secret").touch(mode=0)
        (tmp_path / "vault").mkdir(mode=0)
        found = find_sources(tmp_path)
        (tmp_path / "vault").rmdir()
        assert (len(found.digests), found.unreadable) == (1, 2)
