"""Reading the record that tasks, producers, the operator and the faults keep outside the database."""

import json
from collections import defaultdict

_OPENING = b'{"what"'


class Ledger:
    """Follows the file as it grows."""

    def __init__(self, folder):
        self._path = folder / "effects"
        self._path.touch()
        self._offset = 0
        self._unparsed = []
        self._payments = []

    def payments(self):
        """The lines that `effects_of` needs, up to now."""
        self._read_on()
        return self._payments

    def lines(self):
        self._read_on()
        return json.loads(b"[%b]" % b",".join(self._unparsed))

    def _read_on(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        for line in whole.splitlines():
            line = line[line.rindex(_OPENING) :]  # a process can be killed in the middle of a line
            self._unparsed.append(line)
            if line.startswith((b'{"what": "effect"', b'{"what": "void"')):
                self._payments.append(json.loads(line))


def effects_of(lines):
    """For each job, the tokens of the runs whose effect took hold.

    The record stands for a bank. Before the operator asks whether a job has paid, it has the bank void that job's
    runs so far: a worker that was frozen could otherwise pay just after the answer.
    """
    effects, voided = defaultdict(list), {}
    for line in lines:
        if line["what"] == "void":
            voided[line["job"]] = line["token"]
        elif line["what"] == "effect" and line["token"] > voided.get(line["job"], 0):
            effects[line["job"]].append(line["token"])
    return effects
