"""Workbooks that no writer at hand would save."""

import io
import zipfile


def rewritten(workbook, old, new):
    with zipfile.ZipFile(io.BytesIO(workbook)) as parts, zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        assert any(old in parts.read(name) for name in parts.namelist())
        for name in parts.namelist():
            archive.writestr(name, parts.read(name).replace(old, new))
    return output.getvalue()
