"""examples/forms, started by its own script and used through HTTP, supervisorctl and the command line."""

import contextlib
import hashlib
import http.client
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import psutil
import psycopg
import pytest
from dotenv import dotenv_values
from psycopg.rows import namedtuple_row

from tests.support.servers import free_port, missing
from tests.support.site import ROOT, is_alive
from tests.support.waiting import until

SCRIPTS = Path(sysconfig.get_path("scripts"))
ORDER = {"customer": "Łódź <Hardware> & Co", "amount": 20_000, "months": 36}


class Example:
    def __init__(self, home):
        self.folder, self.temporary, self.port = home / "forms", home / "tmp", free_port()
        self.storage = self.folder / ".surefoot/storage"
        self.temporary.mkdir()
        shutil.copytree(ROOT / "examples/forms", self.folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        self.output = home / "output"
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, self.folder / "start.py"],
                env=os.environ | {"PORT": str(self.port), "TMPDIR": str(self.temporary)},
                stdout=output,
                stderr=output,
            )

    def is_up(self):
        assert self.process.poll() is None, self.output.read_text()
        with contextlib.suppress(OSError):
            return "worker started" in self.log() and self.request("/").status == 200

    def log(self):
        return (self.folder / ".surefoot/worker.log").read_text()

    def request(self, path, form=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def order(self, **changes):
        """The new quote's link."""
        response = self.request("/", ORDER | changes)
        assert response.status == 303
        return "/" + response.headers["Location"]

    def sql(self, statement, *parameters, role="postgres"):
        env = dotenv_values(self.folder / ".env")
        address = {"host": env["DB_HOST"], "user": role, "dbname": env["DB_DATABASE"]}
        with psycopg.connect(**address, port=env["DB_PORT"], row_factory=namedtuple_row) as conn:
            cursor = conn.execute(statement, parameters)
            return cursor.fetchone() if cursor.description else None

    def job(self, link):
        return self.sql("select j.* from quotes q join surefoot.jobs j on j.id = job_id where q.id = %s", link[-36:])

    def ended(self, link):
        until(lambda: self.job(link).state not in ("queued", "running"), 60)
        return self.job(link)

    def run(self, program, *arguments):
        command, env = [SCRIPTS / program, *map(str, arguments)], {"PATH": os.defpath, "DB_USERNAME": "postgres"}
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True)

    def stored(self):
        """Every file in the store, unfinished ones included."""
        return {path for path in self.storage.rglob("*") if path.is_file()}

    @contextlib.contextmanager
    def rendering(self):
        """Gives the link of a quote whose render cannot go on until the block ends."""
        assert self.ended(self.order()).state == "succeeded"  # starts the sandboxes, the form's last
        family = psutil.Process(self.process.pid).children(recursive=True)
        sandboxed = [process for process in family if _is_sandbox(process)]
        keepers = [process for process in sandboxed if process.parent() not in sandboxed]
        watchdog = max(keepers, key=psutil.Process.create_time)
        watchdog.suspend()
        try:
            link = self.order()
            # One copy of the template is fetched from the store, and a second is handed to the sandbox.
            until(lambda: sum("quote.pdf" in names for _, _, names in os.walk(self.temporary)) == 2)
            yield link
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                watchdog.resume()


def _is_sandbox(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return "surefoot.sandbox.monitor" in " ".join(process.cmdline())


@pytest.fixture(scope="module")
def example():
    if not shutil.which("php") or "pdo_pgsql" not in subprocess.check_output(["php", "-m"], text=True):
        raise missing("PHP with pdo_pgsql is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # short enough for supervisord's socket
        os.chmod(home, 0o711)  # so that under root the database can stay in here
        example = Example(Path(home).resolve())
        try:
            until(example.is_up, 90)
            yield example
            family = psutil.Process(example.process.pid).children(recursive=True)
        finally:
            example.process.terminate()
            status = example.process.wait(60)
        assert status == 0, example.output.read_text()
        until(lambda: not any(is_alive(process.pid) for process in family))


def test_a_quote_goes_from_the_form_to_a_pdf(example):
    if not shutil.which("pdftotext"):
        raise missing("poppler's pdftotext is not installed")
    link = example.order()
    job = example.ended(link)
    assert (job.state, job.queue) == ("succeeded", "documents")
    assert "For Łódź &lt;Hardware&gt; &amp; Co: <a" in example.request(link).body.decode()

    content = example.request(f"{link}&pdf").body
    text = subprocess.check_output(["pdftotext", "-", "-"], input=content).decode()
    assert {ORDER["customer"], "20,000.00", "36", "6%", "608.44", "21,903.84"} <= set(text.splitlines())
    until(lambda: f"job {job.id} ended" in example.log())  # supervisord copies the lines in its own time
    assert f"job {job.id} started" in example.log()
    assert f"job {job.id} rendered sha256={hashlib.sha256(content).hexdigest()}" in example.log()
    assert "Hardware" not in example.log()


@pytest.mark.parametrize("name", ["王小明", "محمد علي", "김민준 ゆうこー", "प्रिया ก ნინო", "Nguyễn O\u2019Brien"])
def test_a_name_in_another_script_is_printed(example, name):
    link = example.order(customer=name)
    assert example.ended(link).state == "succeeded"
    text = subprocess.check_output(["pdftotext", "-", "-"], input=example.request(f"{link}&pdf").body).decode()
    assert set(name) <= set(text)


def test_a_name_that_no_font_has_comes_back_in_the_form(example):
    link = example.order(customer="\U0002a6d6", amount="750.25")  # a rare Han character
    assert example.ended(link).error_code == "undrawable"
    page = example.request(link).body.decode()
    assert "could not print this name" in page
    assert 'value="750.25"' in page


@pytest.mark.parametrize(("typed", "amount"), [("5000.00", "5000.00"), (" 5,000 ", "5000.00"), ("1,234.5", "1234.50")])
def test_an_amount_may_have_cents_and_commas(example, typed, amount):
    link = example.order(amount=typed)
    job = example.ended(link)
    assert (job.state, job.payload["amount"]) == ("succeeded", float(amount))
    assert example.sql("select amount::text from quotes where id = %s", link[-36:]) == (amount,)


def test_the_form_states_its_rate_and_comes_back_as_it_was_typed(example):
    page = example.request("/").body.decode()
    assert "6% a year" in page
    assert '<meta name="viewport"' in page
    refused = example.request("/", ORDER | {"amount": '5"000'}).body.decode()
    assert 'value="Łódź &lt;Hardware&gt; &amp; Co"' in refused
    assert 'value="5&quot;000"' in refused
    assert ("Give an amount" in refused, "Give a name" in refused) == (True, False)


def test_the_store_has_the_same_default_on_both_sides(example, tmp_path):
    for name in ("tasks.py", "quotes.php"):
        shutil.copy(example.folder / name, tmp_path)
    (tmp_path / ".env").touch()
    (tmp_path / ".surefoot/storage").mkdir(parents=True)
    put = "import tasks; print(tasks.app.files.put(b'quote').path, end='')"
    path = subprocess.check_output([sys.executable, "-c", put], cwd=tmp_path, text=True)
    read = f"require 'quotes.php'; readfile(storage() . '/{path}');"
    assert subprocess.check_output(["php", "-r", read], cwd=tmp_path) == b"quote"


def test_quotes_stored_with_whole_amounts_are_kept(site):
    site.sql("create table quotes (id uuid, customer text, amount integer, months integer, job_id uuid)")
    site.sql("insert into quotes (amount) values (1000000)")
    with site.connect() as conn, conn.transaction(force_rollback=True):  # the roles would outlast the database
        conn.execute((ROOT / "examples/forms/schema.sql").read_bytes())
        conn.execute("insert into quotes (amount) values (1.25)")
        assert conn.execute("select sum(amount)::text from quotes").fetchone() == ("1000001.25",)


def test_php_is_only_a_producer_and_the_worker_only_a_worker(example):
    example.sql("alter table quotes add written_by name default current_user")
    job = example.ended(link := example.order())
    (php,) = example.sql("select written_by from quotes where id = %s", link[-36:])
    seen = example.sql("select state, payload from surefoot.jobs where id = %s", job.id, role=php)
    assert (php, seen, job.payload) == ("forms_web", ("succeeded", None), ORDER)
    assert example.sql("select count(*) > 0 from pg_stat_activity where usename = 'forms_worker'") == (True,)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        example.sql("select from quotes", role="forms_worker")


def test_bad_requests_make_no_job(example):
    before = example.sql("select count(*) from surefoot.jobs")
    names = [{"customer": name} for name in (" ", b"\xff", "a\0b", "Shop 🙂", "முருகன்")]
    amounts = [{"amount": amount} for amount in ("1e3", "5.000", "50,00", "0.5", "1000000.01")]
    for wrong in (*names, *amounts, {"months": 0}, {"months": 1.5}):
        assert example.request("/", ORDER | wrong).status == 422
    for query in ("quote=1'", "quote[]=1", "quote=00000000-0000-0000-0000-000000000000&pdf"):
        assert example.request(f"/?{query}").status == 404
    assert example.sql("select count(*) from surefoot.jobs") == before


def test_the_job_rolls_back_with_the_quote(example):
    before = example.sql("select count(*) from surefoot.jobs")
    example.sql("alter table quotes add check (months <> 13)")
    assert example.request("/", ORDER | {"months": 13}).status == 500
    assert example.sql("select count(*) from surefoot.jobs") == before


def test_a_bad_template_fails_once_and_waits_for_a_person(example):
    template = example.storage / "templates/quote.pdf"
    sound = template.read_bytes()
    template.write_bytes(b"not a form")
    link = example.order()
    job = example.ended(link)
    template.write_bytes(sound)
    assert (job.state, job.error_code) == ("failed", "bad_template")
    assert b"failed (bad_template)" in example.request(link).body
    assert b"http-equiv=refresh" in example.request(link).body  # so that it shows the retry
    until(lambda: any(str(job.id) in line and "code=bad_template" in line for line in example.log().splitlines()))

    assert example.ended(example.order()).state == "succeeded"
    assert (example.job(link).state, example.job(link).attempts) == ("failed", 1)
    example.run("surefoot", "retry", job.id)
    assert example.ended(link).state == "succeeded"


def test_a_stop_during_a_render_lets_it_finish(example):
    with example.rendering() as link:
        stop = subprocess.Popen([SCRIPTS / "supervisorctl", "stop", "worker"], cwd=example.folder)
        until(lambda: "worker draining" in example.log())
        assert example.job(link).state == "running"
    assert stop.wait(30) == 0
    assert (example.job(link).state, example.job(link).attempts) == ("succeeded", 1)
    assert example.request(f"{link}&pdf").body.startswith(b"%PDF")

    waiting = example.order()
    assert b"in the works" in example.request(waiting).body
    example.run("supervisorctl", "start", "worker")
    assert example.ended(waiting).state == "succeeded"


def test_a_kill_during_a_render_leaves_it_uncertain(example):
    with example.rendering() as link:
        before = example.stored()
        example.run("supervisorctl", "signal", "KILL", "worker")
        job = example.ended(link)
    assert job.state == "uncertain"
    assert b"uncertain" in example.request(f"{link}&pdf").body

    later = example.ended(example.order())  # the new worker is at work, and leaves the first alone
    assert example.stored() == before | {example.storage / later.result["path"]}
    assert (example.job(link).state, example.job(link).attempts) == ("uncertain", 1)
    assert example.log().count(f"job {job.id} started") == 1

    example.run("surefoot", "retry", job.id, "--force")
    assert example.ended(link).state == "succeeded"
