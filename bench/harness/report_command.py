"""The command line of report.py."""

import argparse

from harness.chart import draw_drain
from harness.errors import Invalid
from harness.results import read_rows
from harness.verdicts import peers_table, targets_table


def main():
    parser = argparse.ArgumentParser(description="Print, as Markdown, which targets the results of run.py meet.")
    parser.add_argument("results", metavar="JSONL")
    parser.add_argument("--earlier", metavar="JSONL", help="results of an earlier version, to compare the drain with")
    parser.add_argument("--chart", metavar="SVG", help="also draw the everyday drain here")
    parser.add_argument("--measured", action="store_true", help="leave out the targets that have no runs")
    arguments = parser.parse_args()
    try:
        rows = read_rows(arguments.results)
        print(targets_table(rows, read_rows(arguments.earlier) if arguments.earlier else [], arguments.measured))
        print("\n" + peers_table(rows))
        if arguments.chart:
            draw_drain(rows, arguments.chart)
    except (Invalid, OSError) as error:
        parser.exit(2, f"{error}\n")
