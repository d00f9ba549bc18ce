import functools

import pytest

from tests.kinds.workbook.books import make


@pytest.fixture
def book(tmp_path):
    return functools.partial(make, tmp_path / "book.xlsx")
