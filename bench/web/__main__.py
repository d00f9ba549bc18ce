"""The HTTP API and the dashboard against their targets. From the repository's root: python -m bench.web PART"""

import argparse
import sys

from bench.web import accept, chunks, pages, streams

parser = argparse.ArgumentParser(prog="python -m bench.web", description=__doc__)
parts = parser.add_subparsers(required=True)
for part in accept, streams, chunks, pages:
    options = parts.add_parser(part.__name__.rpartition(".")[2], help=part.__doc__)
    options.set_defaults(measure=part.measure)
    for name, default in part.OPTIONS.items():
        options.add_argument(f"--{name}", type=type(default), default=default)
arguments = vars(parser.parse_args())
sys.exit(0 if arguments.pop("measure")(**arguments) else 1)
