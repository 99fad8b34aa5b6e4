"""A stand-in on loopback for the OpenAI and Anthropic APIs, which does what a test scripts."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def api_server(*script):
    """A step is a reply's text, a status, a status and a JSON body, raw bytes, None to hang, `ConnectionError` to
    hang up, or a function from the prompt to one of these.

    The last step repeats. An error's body repeats the key, as real servers' do.
    """
    requests, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = self.headers.get("x-api-key") or self.headers["Authorization"].removeprefix("Bearer ")
            requests.append(SimpleNamespace(body=body, key=key, headers=self.headers, time=time.monotonic()))
            step = script[min(len(requests), len(script)) - 1]
            step = step(body["messages"][-1]["content"]) if callable(step) and step is not ConnectionError else step
            if step is None:
                over.wait()
            elif step is ConnectionError:
                self.close_connection = True
            elif isinstance(step, tuple):
                self.answer(step[0], json.dumps(step[1]).encode())
            elif isinstance(step, int):
                self.answer(step, json.dumps({"error": {"message": f"Trouble with {key}"}}).encode())
            else:
                self.answer(200, step if isinstance(step, bytes) else json.dumps(self.completion(step)).encode())

        def completion(self, text):
            if self.path == "/v1/messages":
                return {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 90, "output_tokens": 10}}
            assert self.path == "/v1/chat/completions"
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
            return {
                "id": "1",
                "object": "chat.completion",
                "created": 0,
                "model": "m",
                "choices": [choice],
                "usage": usage,
            }

        def answer(self, status, data):
            self.send_response(status)
            for header in (("Content-Type", "application/json"), ("Content-Length", len(data)), ("Retry-After", 7)):
                self.send_header(*header)
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    def url(provider):
        return f"http://127.0.0.1:{server.server_port}{'/v1' if provider == 'openai' else ''}"

    def name(provider, settings=""):
        return f"{provider}:stand-in?url={url(provider)}&rpm=1e9&{settings}"

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield SimpleNamespace(name=name, url=url, requests=requests)
        finally:
            over.set()
            server.shutdown()
