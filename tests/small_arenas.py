"""Arenas of one year, whose models are a stand-in on loopback."""

import json
import random
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import typer
import yaml
from typer.testing import CliRunner

from detente.cli.arena import arena
from tests.api_server import api_server

KEY = "sk-test-0123456789"
MARKUP = "</pre></script><img src=x onerror=alert(1)>"
PRICE = {"input": 1000, "output": 10_000}  # a reply of the stand-in costs 0.19
app = typer.Typer()
app.command()(arena)


def reply_to(prompt):
    """A response that either client can read. It follows from the prompt, and repeats the key as a proxy might."""
    rows = prompt.partition("Your legal orders:\n")[2].partition("\nGoals")[0].splitlines()
    orders = [random.Random(row).choice(row.split(", ")) for row in rows]
    text = f"{MARKUP} {KEY}\n<orders>{'; '.join(orders)}</orders>"
    if "Write your messages" in prompt:
        text = f"To All: I will order {orders[0]}."
    thought = f"Thinking of {MARKUP}"
    return 200, {
        "choices": [{"message": {"content": text, "reasoning": thought}, "finish_reason": "stop"}],
        "content": [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10, "input_tokens": 90, "output_tokens": 10},
    }


@contextmanager
def arena_in(folder):
    """`run(players, *options, **settings)` writes the file and returns the command's JSON. `model()` is a player.

    Once the server has `given` its `most` replies, it does as `then` says.
    """
    site, lock = SimpleNamespace(folder=folder / "arena", given=0, most=10**6, then=401), threading.Lock()

    def step(prompt):
        with lock:
            is_given = site.given < site.most
            site.given += is_given
        return reply_to(prompt) if is_given else site.then(prompt) if callable(site.then) else site.then

    def model(provider="openai", **settings):
        limits = {"url": server.url(provider), "rpm": 1e9, "max_tokens": 50, "price": PRICE}
        return {"agent": f"{provider}:stand-in", **limits, **settings}

    def run(players, *options, **settings):
        usual = {"rounds": 1, "max_year": 1901, "positions": 0, "max_cost": 1000}
        (file := folder / "arena.yaml").write_text(
            yaml.dump({**usual, **settings, "players": players}, sort_keys=False)
        )
        return json.loads(CliRunner().invoke(app, [str(file), "--json", *options], catch_exceptions=False).stdout)

    with api_server(step) as server:
        site.model, site.run, site.requests = model, run, server.requests
        yield site
