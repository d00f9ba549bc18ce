"""The local summariser, with a record of its calls and places for a test to step in."""

import contextlib
import io
import json
import threading
import time
from types import SimpleNamespace

from research import pipeline, summariser

STAGES = {"plan": pipeline.PLAN, "summarise": pipeline.SUMMARISE, "write": pipeline.WRITE}


def streamed(*events):
    """For `before`: an answer with these events, of which a string is a piece of text. Nothing marks its end."""
    events = [{"choices": [{"delta": {"content": each}}]} if isinstance(each, str) else each for each in events]
    body = b"".join(
        b"data: %s\n\n" % (each if isinstance(each, bytes) else json.dumps(each).encode()) for each in events
    )
    return 200, {"Content-Type": "text/event-stream"}, body


def trickle():
    """A body that goes on for two minutes."""
    for _ in range(2400):
        time.sleep(0.05)
        yield b" "


class Handler(summariser.Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.rfile = io.BytesIO(body)
        stage = next((stage for stage, prompt in STAGES.items() if prompt.encode() in body), None)
        self.call = SimpleNamespace(stage=stage, body=body, headers=self.headers, at=time.time(), answered=False)
        self.server.calls.append(self.call)
        if refusal := self.server.before(self.call):
            self.refuse(*refusal)
        else:
            super().do_POST()
            self.call.answered = True

    def refuse(self, status, headers, body=b""):
        """With no status, it hangs up."""
        if status:
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.writelines([body] if isinstance(body, bytes) else body)

    def stream(self, answer):
        self.server.charging(self.call)
        super().stream(answer)

    def send_event(self, data):
        for word, release in list(self.server.pauses.items()):
            if word in data:
                release.wait()
        super().send_event(data)

    def reply(self, status, body):
        if self.command == "POST":
            self.server.charging(self.call)
        super().reply(status, body)

    def log_message(self, *_):
        pass


class Provider(summariser.Summariser):
    """`before(call)` may give a status, headers and a body to answer with instead. `charging(call)` comes just before
    the answer."""

    @classmethod
    @contextlib.contextmanager
    def running(cls):
        with cls(0, Handler) as provider:
            provider.url = f"http://127.0.0.1:{provider.server_port}/v1"
            provider.reset()
            threading.Thread(target=provider.serve_forever, args=[0.02]).start()
            try:
                yield provider
            finally:
                provider.shutdown()

    def reset(self):
        self.calls, self.answers, self.pauses = [], {}, {}
        self.before = self.charging = lambda call: None

    @property
    def charged(self):
        return len(self.answers)

    def stages(self):
        return [call.stage for call in self.calls]

    def fail(self, stage, *refusals, about=b""):
        """Answer the next calls of this stage with these."""
        left = list(refusals)
        self.before = lambda call: call.stage == stage and about in call.body and left and left.pop(0)

    @contextlib.contextmanager
    def pausing(self, word):
        """Hold back a streamed answer from this word on."""
        release = self.pauses[word] = threading.Event()
        try:
            yield
        finally:
            release.set()

    @contextlib.contextmanager
    def holding(self, stage):
        """Hold back the answer to the first call of this stage, which has been charged for. Gives a list for it."""
        held, release, first = [], threading.Event(), threading.Lock()

        def hold(call):
            if call.stage == stage and first.acquire(blocking=False):
                held.append(call)
                release.wait()

        self.charging = hold
        try:
            yield held
        finally:
            release.set()
