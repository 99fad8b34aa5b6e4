"""Lists commands, flags, `--json` fields, routes and metrics."""

import json
import tempfile
from pathlib import Path

import typer
from typer.testing import CliRunner


def commands():
    from detente.cli.aws import app as aws
    from detente.cli.main import app

    def walk(name, command):
        yield f"{name}: exists"
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        for one in command.params:
            for word in [f"argument {arguments.index(one) + 1}"] if one in arguments else one.opts + one.secondary_opts:
                yield f"{name}: {word}"
                yield from [f"{name}: requires {word}"] * one.required
        for word, below in getattr(command, "commands", {}).items():
            yield from walk(f"{name} {word}", below)

    yield from walk("detente", typer.main.get_command(app))
    yield from walk("python -m detente.cli.aws", typer.main.get_command(aws))


def fields(value, path=""):
    """The paths to every key in a JSON document."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from fields(item, f"{path}.{key}")
    for item in value if isinstance(value, list) else ():
        yield from fields(item, f"{path}[]")


def json_output(saved_game):
    from detente.cli.main import app

    short = ["--games", "2", "--max-year", "1901"]
    for words in (
        ["eval", "greedy", "--vs", "random", *short],
        ["tournament", "greedy", "random", *short],
        ["puzzles", "greedy", "--attempts", "1"],
        ["check", str(saved_game)],
        ["analyze", str(saved_game)],
    ):
        printed = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).stdout
        yield from (f"detente {words[0]} --json: {path}" for path in fields(json.loads(printed)))


def routes():
    from detente.play.app import make_app
    from detente.play.lobby import open_lobby
    from detente.play.roster import Roster

    with tempfile.TemporaryDirectory() as folder, open_lobby(folder, 1) as lobby:
        app = make_app(lobby, Roster(["random"], 0.5), None)
    spec = app.openapi()

    def walk(schema, path, is_request):
        schema = spec["components"]["schemas"][Path(schema["$ref"]).name] if "$ref" in schema else schema
        yield from (f"requires {path}.{name}" for name in schema.get("required", ()) if is_request)
        for name, inner in schema.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from walk(inner, f"{path}.{name}", is_request)
        for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
            yield from walk(inner, path, is_request) if isinstance(inner, dict) else ()

    yield from (f"{method} {route.path}: exists" for route in app.routes for method in route.methods)
    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            found = [f"{one['in']} {one['name']}" for one in route.get("parameters", ())]
            found += [f"requires {one['name']}" for one in route.get("parameters", ()) if one["required"]]
            for part, body in {"request": route.get("requestBody", {}), **route["responses"]}.items():
                for content in body.get("content", {}).values():
                    found += walk(content["schema"], part, part == "request")
            yield from (f"{method.upper()} {path}: {line}" for line in found)


def metrics():
    from detente.cluster.monitoring.monitor import Metrics

    for collector in Metrics("run").registry._collector_to_names:
        yield f"{collector._name}: {' '.join([collector._type, *collector._labelnames])}"
