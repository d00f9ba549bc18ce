import re
import subprocess
import sys
from pathlib import Path

import pytest

from surefoot import InvalidInput
from surefoot.sandbox import sandboxed

FUNCTION = """
from surefoot.sandbox import sandboxed

@sandboxed
def parse(text: str) -> int:
    return int(text)
"""
CHECK_THEN_CALL = """
    import psutil, shop.parsing
    from surefoot import ConfigurationError
    from surefoot.sandbox import check_modules

    for action in (check_modules, lambda: len(psutil.Process().children()), lambda: shop.parsing.parse("7")):
        try:
            print(action())
        except ConfigurationError as error:
            print(error)
"""


@pytest.mark.parametrize(
    ("file", "code", "reason"),
    [
        ("parsing.py", "import os; os.environ['API_TOKEN']", "KeyError: 'API_TOKEN'"),
        ("__init__.py", "import os; os.environ['API_TOKEN']", "KeyError: 'API_TOKEN'"),
        pytest.param(
            "parsing.py",
            "open(__file__.replace('parsing.py', 'key.pem')).close()",
            "PermissionError",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux guards files"),
        ),
    ],
)
def test_a_module_that_needs_a_secret_is_named(project, file, code, reason):
    project.write("shop/key.pem", "secret")
    for name, rest in (("__init__.py", ""), ("parsing.py", FUNCTION)):
        project.write(f"shop/{name}", (code if name == file else "") + rest)
    at_start, left_running, at_first_call = project.run(CHECK_THEN_CALL, API_TOKEN="secret").splitlines()
    assert f"module shop.parsing does not import in the sandbox ({reason}" in at_start
    assert f"shop/{file}:1" in at_start
    assert (left_running, at_first_call) == ("0", at_start)


def test_a_function_may_share_its_module_with_an_app(project):
    app = """
import os, surefoot

app = surefoot.App(os.environ.get("DATABASE_URL"))

@app.task("parse")
def parse_task(ctx, text: str) -> int:
    return parse(text)
"""
    project.write("shop/parsing.py", app + FUNCTION)  # in a namespace package
    assert project.run(CHECK_THEN_CALL, DATABASE_URL="postgresql:///unused").split() == ["None", "0", "7"]


def test_a_script_may_pass_its_own_classes(project):
    script = """
        import dataclasses
        from surefoot.sandbox import sandboxed

        @dataclasses.dataclass
        class Size:
            width: int

        @sandboxed
        def widen(size: Size) -> Size:
            return Size(size.width + 1)

        if __name__ == "__main__":
            print(widen(Size(1)))
    """
    assert project.run(script) == "Size(width=2)"


def test_a_script_that_calls_at_import_is_told_what_to_do(project):
    assert 'put the call under `if __name__ == "__main__":`' in project.run(FUNCTION + "parse('1')")


def test_another_modules_function_can_be_wrapped(project):
    project.write("plain.py", "import os\ndef environment(): return dict(os.environ)")
    script = "import plain; from surefoot.sandbox import sandboxed; print(sandboxed(plain.environment)())"
    assert project.run(script) == "{}"


def test_the_machinery_loads_only_when_it_is_needed(project):
    script = """
        import sys
        from surefoot.sandbox import check_modules, sandboxed

        check_modules()

        @sandboxed
        def idle(): ...

        print(*sorted(name for name in sys.modules if name.startswith("surefoot.sandbox.")))
    """
    assert project.run(script) == "surefoot.sandbox.declaration surefoot.sandbox.errors surefoot.sandbox.function"


def generator():
    yield


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: sandboxed(timeout=0), "timeout must be seconds"),
        (lambda: sandboxed(memory=512), "at least 1MiB, not 512"),
        (lambda: sandboxed(memory="lots"), "memory must be"),
        (lambda: sandboxed(max_result="1 parsec"), "max_result must be"),
        (lambda: sandboxed(reads="fonts"), "a list of paths"),
        (lambda: sandboxed(30), "options go by name"),
        (lambda: sandboxed(lambda: 1), "top level of a module"),
        (lambda: sandboxed(generator), "return a list"),
    ],
)
def test_a_bad_declaration_is_refused(declare, message):
    with pytest.raises(InvalidInput, match=message):
        declare()


def test_the_types_follow_the_function(project):
    usage = """
        from typing import assert_type
        from surefoot.sandbox import sandboxed

        @sandboxed
        def bare(text: str) -> int: return 1
        @sandboxed(timeout=1)
        def configured(text: str) -> int: return 1
        @sandboxed(memory="1GiB")
        async def awaited(text: str) -> int: return 1

        async def use() -> None:
            assert_type(bare("x"), int)
            assert_type(await configured.acall(text="x"), int)
            assert_type(await awaited("x"), int)
            bare(1)  # type: ignore[arg-type]
            await configured.acall()  # type: ignore[call-arg]
            await awaited(1)  # type: ignore[arg-type]
    """
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", project.write("usage.py", usage)]
    checked = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_the_example_in_the_docs_runs(project):
    page = (Path(__file__).parents[2] / "docs/sandbox.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert project.run(example).splitlines() == re.findall(r"print\(.*  # (.*)", example)
