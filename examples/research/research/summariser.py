"""A stand-in for a paid model: `python -m research.summariser PORT`.

It is no language model. It picks the sentences that share words with the question, and gives them in the form of
OpenAI's chat completions. It honours `Idempotency-Key`, and `GET /calls` tells how many calls it would charge for.
"""

import contextlib
import json
import re
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

NAME = "local extractive summariser (not a language model)"
COMMON = set(
    re.findall(r"\w+", "about and are can did does for from has how that the was what when where who why with")
)


def terms(text: str) -> list[str]:
    return list(dict.fromkeys(word for word in re.findall(r"\w{3,}", text.lower()) if word not in COMMON))


def extract(question: str, topics: tuple[str, ...] = (), passages: list[dict[str, str]] | None = None) -> str:
    """With no passages, the question's terms. Otherwise the three best sentences of each, with its label."""
    wanted = terms(" ".join([question, *topics]))
    if passages is None:
        return "\n".join(wanted)
    lines = []
    for passage in passages:
        sentences = [" ".join(sentence.split()) for sentence in re.split(r"(?<=[.!?])\s+|\n\n", passage["text"])]
        scores = {sentence: len(set(wanted) & set(terms(sentence))) for sentence in sentences}
        best = sorted(filter(scores.get, scores), key=scores.get, reverse=True)[:3]
        label = f" [{passage['label']}]" if "label" in passage else ""
        lines += [sentence + label for sentence in scores if sentence in best]
    return "\n\n".join(lines) or "NONE"


class Handler(BaseHTTPRequestHandler):
    server: "Summariser"

    def do_GET(self) -> None:
        self.reply(*(200, {"charged": len(self.server.answers)}) if self.path == "/calls" else (404, {}))

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = extract(**json.loads(request["messages"][-1]["content"]))
        except (ValueError, LookupError, TypeError):
            return self.reply(400, {"error": {"message": "this summariser answers only research.pipeline"}})
        if self.path != "/v1/chat/completions":
            return self.reply(404, {"error": {"message": "use /v1/chat/completions"}})
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        answer = {"id": str(uuid.uuid4()), "object": "chat.completion", "created": int(time.time()), "model": NAME}
        with self.server.lock:
            key = self.headers["Idempotency-Key"] or answer["id"]
            answer = self.server.answers.setdefault(key, answer | {"choices": [choice]})
        return self.stream(answer) if request.get("stream") else self.reply(200, answer)

    def stream(self, answer: dict[str, Any]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        [choice] = answer["choices"]
        pieces = [{"delta": {"content": word}} for word in re.findall(r"\s*\S+", choice["message"]["content"])]
        for piece in [*pieces, {"delta": {}, "finish_reason": choice["finish_reason"]}]:
            self.send_event(json.dumps(answer | {"object": "chat.completion.chunk", "choices": [{"index": 0} | piece]}))
        self.send_event("[DONE]")

    def send_event(self, data: str) -> None:
        with contextlib.suppress(ConnectionError):  # the caller may have all that it needs
            self.wfile.write(f"data: {data}\n\n".encode())

    def reply(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Summariser(ThreadingHTTPServer):
    def __init__(self, port: int, handler: type[Handler] = Handler) -> None:
        super().__init__(("127.0.0.1", port), handler)
        self.answers: dict[str, Any] = {}  # one for each charge
        self.lock = threading.Lock()


if __name__ == "__main__":
    with Summariser(int(sys.argv[1])) as server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
