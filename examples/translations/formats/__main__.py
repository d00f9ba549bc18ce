"""Print a translation file's entries as JSON."""

import argparse
import json
import sys
from pathlib import Path

from . import Options, Refused, inspect


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.translations.formats", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--locale", help="for a file that does not say its own")
    parser.add_argument("--encoding", help="such as cp1250")
    parser.add_argument("--columns", type=lambda names: tuple(names.split(",")), help="of a table, such as key,en,#,pl")
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether that table has a header row")
    arguments = parser.parse_args()
    options = Options(arguments.locale, arguments.encoding, arguments.columns, arguments.header)
    try:
        entries = inspect(arguments.file.read_bytes(), str(arguments.file), options).entries
    except Refused as refusal:
        sys.exit(f"{refusal.code}: {refusal}")
    except OSError as error:
        sys.exit(f"The file cannot be opened: {error.strerror}.")
    output = json.dumps([entry._asdict() for entry in entries], ensure_ascii=False, indent=2)
    sys.stdout.buffer.write(output.encode() + b"\n")


if __name__ == "__main__":
    main()
