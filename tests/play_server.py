"""`detente play` as a process, and a client of its API."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def play_server(folder, *arguments, port=0):
    """Yields its URL and its process."""
    command = [
        sys.executable,
        "-m",
        "detente.cli.main",
        "play",
        f"--port={port}",
        f"--games-dir={folder}",
        *arguments,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[1] for line in process.stdout if (found := re.match(r"Play at (\S+)/ ", line))), process
        finally:
            process.terminate()


class Seat:
    def __init__(self, client, ticket):
        self.client, self.id, self.power, self.token = client, ticket["id"], ticket["power"], ticket["token"]
        self.path, self.headers = f"/api/games/{self.id}", {"Authorization": f"Bearer {self.token}"}

    @classmethod
    def create(cls, client, power="FRANCE", **settings):
        reply = client.post("/api/games", json={"power": power, **settings})
        assert reply.status_code == 201, reply.text
        return cls(client, reply.json())

    def invite(self, power):
        return Seat(self.client, self.client.post(f"{self.path}/join", json={"power": power}).json())

    def get(self, route="view"):
        reply = self.client.get(f"{self.path}/{route}", headers=self.headers)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def post(self, route, **body):
        return self.client.post(f"{self.path}/{route}", json=body, headers=self.headers)

    def order(self, *orders):
        reply = self.post("orders", phase=self.get()["phase"], orders=orders)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def say(self, *letters):
        view, messages = (
            self.get(),
            [dict(zip(("recipient", "text", "truth", "confirmed"), one, strict=False)) for one in letters],
        )
        reply = self.post("press", phase=view["phase"], round=view["round"], messages=messages)
        assert reply.status_code == 200, reply.text
        return reply.json()
