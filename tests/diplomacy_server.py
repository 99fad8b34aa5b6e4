"""The `diplomacy` package's own server in a process of its own, on loopback alone and with the standard map alone."""

import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager

from diplomacy.client.connection import connect


def _serve(folder, port):
    import logging
    import os
    from types import SimpleNamespace

    import bcrypt
    from diplomacy.server import server
    from tornado.tcpserver import TCPServer

    logging.getLogger("diplomacy").setLevel(logging.CRITICAL)  # it prints, and nobody reads the pipe
    listen, salt = TCPServer.listen, bcrypt.gensalt
    # A DAIDE port is left to the system, so that the server need not look for a free one by connecting to others.
    TCPServer.listen = lambda self, wanted, *_, **__: listen(self, port if wanted == port else 0, "127.0.0.1")
    server.is_port_opened = lambda _: False
    bcrypt.gensalt = lambda *_: salt(4)
    server.os = SimpleNamespace(**vars(os) | {"listdir": lambda _: ["standard.map"]})
    running = server.Server(folder, backup_delay_seconds=1)
    server.os = os

    async def run():
        running.start(port)
        print("listening", flush=True)
        await asyncio.to_thread(sys.stdin.read)  # so it ends with the test's process

    asyncio.run(run())


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.folder, self.port = folder, free.getsockname()[1]

    def start(self):
        command, pipes = [sys.executable, "-P", __file__, self.folder, str(self.port)], subprocess.PIPE
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=log, text=True)
        assert "listening\n" in self.process.stdout

    def kill(self):
        """It loses what it has not backed up, which it does once a second."""
        self.process.kill()
        self.process.communicate()

    def as_admin(self, work):
        """Run an async function of the administrator's channel, on a connection of its own."""

        async def run():
            connection = await connect("127.0.0.1", self.port)
            try:
                return await work(await connection.authenticate("admin", "password"))
            finally:
                connection.connection.close()

        return asyncio.run(run())

    def create(self, name, **settings):
        self.as_admin(lambda channel: channel.create_game(game_id=name, **settings))

    def phase(self, name):
        return self.as_admin(lambda channel: channel.get_games_info(games=[name]))[0].phase

    def end(self, name):
        """Draw the game, and return it as the server saves it."""

        async def end(channel):
            game = await channel.join_game(game_id=name)
            saved = await game.save()
            await game.draw()
            return saved

        return self.as_admin(end)


@contextmanager
def diplomacy_server(folder):
    server = Server(folder)
    server.start()
    try:
        yield server
    finally:
        server.kill()


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
