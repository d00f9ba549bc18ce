"""The command line, with metrics that stay fresh: on a busy machine a slow count would earn minutes of rest."""

from surefoot._cli import main
from surefoot._worker.health.samples import Sample


def start(sample, subject, query, *, longest_rest, usual=Sample.__init__):
    usual(sample, subject, query, longest_rest=min(longest_rest, 0.5))


if __name__ == "__main__":
    Sample.__init__ = start
    main()
