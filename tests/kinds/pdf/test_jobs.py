"""The kinds under a real worker, and the functions in processes of their own."""

import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pikepdf
import pytest

from surefoot import App, Fail, File
from surefoot.kinds import pdf
from tests.kinds.pdf.forms import Filled, application

app = App()
pdf.register(app)


def python(code, *arguments, **options):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def run(site, tmp_path):
    """Insert jobs as another language would, work them, and give their rows and the log."""

    def run(*jobs):
        insert = "insert into surefoot.jobs (kind, payload) values (%s, %s) returning id"
        ids = [site.value(insert, kind, json.dumps(payload)) for kind, payload in jobs]
        worker = site.burst(app=f"{__name__}:app", env={"SUREFOOT_FILES": str(tmp_path / "files")})
        select = "select state, attempts, error_code, result, error from surefoot.jobs where id = %s"
        return [site.sql(select, job)[0] for job in ids], worker.log()

    return run


def test_jobs_succeed_or_fail_once(run, files, tmp_path):
    form = application()
    template = files.put(form.content(), name="application.pdf").path
    rows, log = run(
        ("pdf.fill", {"template": template, "fields": {"applicant.name": "Łódź"}, "flatten": True}),
        ("pdf.fields", {"template": template}),
        ("pdf.fill", {"template": template, "fields": []}),
        ("pdf.fill", {"template": template, "fields": {"private_name": 1}}),
        ("pdf.fill", {"template": template, "fields": {}, "name": "../out.pdf"}),
        ("pdf.fill", {"template": "missing.pdf", "fields": {}}),
        ("pdf.fields", {"template": files.put(b"not a PDF").path}),
    )

    assert [row[:3] for row in rows] == [
        *[("succeeded", 1, None)] * 3,
        *[("failed", 1, code) for code in ("unknown_field", "bad_payload", "file_missing", "bad_template")],
    ]
    result = File(**rows[0][3])
    assert result.name == "application.pdf"
    assert Filled(form, File.at(tmp_path / "files" / result.path, like=result)).text("applicant.name") == "Łódź"
    assert rows[1][3] == pdf.fields(template, files=files)
    assert "private_name" in rows[3][4]
    assert "unknown_field" in log
    assert "private_name" not in log
    assert app.tasks["pdf.fill"].guarantee == "at_most_once"


def test_a_store_that_cannot_be_written_fails_rather_than_leaves_doubt(run, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/form.pdf").write_bytes(application().content())
    (tmp_path / "files/stored").write_text("a file where a folder belongs")
    [row], _ = run(("pdf.fill", {"template": "form.pdf", "fields": {}}))

    assert row[:3] == ("failed", 1, "file_store")


def test_a_template_that_exhausts_memory_fails(form, files):
    packer = zlib.compressobj(1)
    bomb = b"".join(packer.compress(bytes(2**20)) for _ in range(600)) + packer.flush()
    form.text("name", TU=form.pdf.make_stream(bomb, Filter=pikepdf.Name.FlateDecode))

    with pytest.raises(Fail, match=r"^memory: template:"):
        pdf.fields(files.put(form.content(compress_streams=False, stream_decode_level=pikepdf.StreamDecodeLevel.none)))


def test_a_template_past_the_limit_is_refused(files, tmp_path):
    with (huge := tmp_path / "huge.pdf").open("wb") as stream:
        stream.truncate(64 * 2**20 + 1)

    with pytest.raises(Fail, match=r"^too_large: template: .* 64 MiB"):
        pdf.fill(files, huge, {})


def test_a_tenant_cannot_use_anothers_template(files):
    template = files.for_tenant("first").put(application().content())

    with pytest.raises(Fail, match=r"^path_refused: template:"):
        pdf.fill(files.for_tenant("second"), template, {})


def test_the_same_input_gives_the_same_bytes_in_another_process(files, tmp_path):
    (template := tmp_path / "form.pdf").write_bytes(application().content(encryption=pikepdf.Encryption(owner="o")))
    values = {"applicant.name": "Łódź", "notes": "Київ", "size": "S", "colours": ["red", "blue"]}
    code = """
import json, pathlib, sys
from surefoot import Files
from surefoot.kinds import pdf
for flatten in False, True:
    print(pdf.fill(Files("elsewhere"), pathlib.Path("form.pdf"), json.loads(sys.argv[1]), flatten).sha256)
"""
    here = [pdf.fill(files, template, values, flatten).sha256 for flatten in (False, True)]

    assert python(code, json.dumps(dict(reversed(values.items()))), cwd=tmp_path).split() == here


def test_the_package_loads_no_library_and_names_the_missing_extra():
    code = """
import sys
import surefoot
from surefoot.kinds import pdf
pdf.register(surefoot.App())
assert not {"pikepdf", "fontTools", "uharfbuzz", "bidi", "pymupdf_fonts"} & sys.modules.keys()
sys.modules["pikepdf"] = None
try:
    pdf.fields("form.pdf")
except surefoot.Fail as error:
    print(error)
"""
    assert re.match(r"missing_extra: .*install surefoot with its `pdf` extra", python(code))


def test_the_examples_in_the_docs_run(site, tmp_path):
    page = (Path(__file__).parents[3] / "docs/kinds/pdf.md").read_text()
    (tmp_path / "files/forms").mkdir(parents=True)
    (tmp_path / "files/forms/application.pdf").write_bytes(application().content())
    [sql] = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)

    site.sql(sql)
    site.burst(app="surefoot.kinds:app", env={"SUREFOOT_FILES": str(tmp_path / "files")})

    assert site.states() == {"succeeded": 1}
