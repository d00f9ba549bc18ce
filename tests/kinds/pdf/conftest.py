import pytest

from surefoot import Fail, Files
from surefoot.kinds import pdf
from tests.kinds.pdf.forms import Filled, Form


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path / "files")


@pytest.fixture
def form():
    return Form()


@pytest.fixture
def fill(files):
    def fill(form, values, flatten=False, *, save=None, **options):
        template = files.put(form.content(**save or {}), name="form.pdf")
        return Filled(form, pdf.fill(files, template, values, flatten, **options))

    return fill


@pytest.fixture
def refusal(fill):
    """The code and message of a fill that must fail."""

    def refusal(*arguments, **options):
        with pytest.raises(Fail) as caught:
            fill(*arguments, **options)
        return str(caught.value)

    return refusal
