"""Wrote `surface.txt`, `settings.json` and `stored.tar.xz`. They record 0.1, so they are never written again.

It ran as `PYTHONPATH=CHECKOUT python -P capture.py`, where CHECKOUT held commit 005a905.
"""

import json
import os
import runpy
import shutil
import tempfile
from pathlib import Path

import diplomacy
from fastapi.testclient import TestClient
from serving.play.app import make_app
from serving.play.lobby import open_lobby
from serving.play.roster import Roster

from cluster.driver import train
from conf.load import FOLDER, flatten, load_config
from policies import load_agent
from policies.kinds import make_policy, to_files
from store.checkpoint import checkpoint_files
from tests.play_server import Seat
from tests.tiny_model import build_tiny_model, random_weights

HERE = Path(__file__).resolve().parent
RUN = [
    *["policy.width=4", "policy.board_layers=1", "policy.seat_layers=1", "policy.order_width=4", "population.size=2"],
    *["rollout.games=3", "rollout.years=2", "env.max_year=1903", "env.press_rounds=1", "reward.diplomacy=0.1"],
    *["league.opponents.negotiator=100", "league.opponents.snapshots=10", "league.anchors=[random]"],
    *["league.eval_every=1", "league.eval_games=2", "league.gate_games=2", "league.min_games=2"],
    *["run.max_staleness=0", "run.final_games=2", "run.save_games=1", "run.keep_checkpoints=1", "run.threads=1"],
]


def likeliest_orders(agent):
    game, player, given = diplomacy.Game(), load_agent(agent, temperature=0), []
    for _ in range(3):
        given.append({power: player.orders(game, power) for power in game.powers})
        for power, orders in given[-1].items():
            game.set_orders(power, orders)
        game.process()
    return given


def store_adapter():
    config = load_config(["policy=lm", f"policy.model={build_tiny_model('model')}", "policy.lora_rank=1"]).policy
    weights = random_weights(make_policy(config), 0)
    files = {f"members/member-0/{name}": data for name, data in to_files(config, weights).items()}
    for name, data in checkpoint_files(
        1, {"policy": config.model_dump(mode="json"), "lead": "member-0"}, files
    ).items():
        Path("adapter", name).parent.mkdir(parents=True, exist_ok=True)
        Path("adapter", name).write_bytes(data)


def store_game():
    """Two people under fog, one of whom has spoken in the fall's second round."""
    with open_lobby("games", 1) as lobby:
        client = TestClient(make_app(lobby, Roster(["negotiator"], 0.5), None))
        settings = {"opponent": "negotiator", "seats": {"ENGLAND": "human"}, "fog": True, "press_rounds": 2}
        france = Seat.create(client, "FRANCE", **settings, max_year=1901, seed=5)
        england = france.invite("ENGLAND")
        for _ in range(2):
            france.say(("ENGLAND", "Ça va? I will stay out of ENG."))
            england.say(("GLOBAL", "Good luck."))
        france.order("A PAR - BUR", "A MAR - SPA", "F BRE - MAO")
        england.order("F LON - ENG")
        france.say(("ENGLAND", "Leave the Channel."))
        england.say()
        france.say(("GERMANY", "Help me."))
        tickets = {seat.power: {"id": seat.id, "power": seat.power, "token": seat.token} for seat in (france, england)}
        return {"tickets": tickets, "views": {seat.power: seat.get() for seat in (france, england)}}


def settings():
    keys = {
        choice: dict(flatten(load_config([choice]).model_dump(mode="json")))
        for choice in ("policy=net", "policy=lm", "algo=grpo")
    }
    files = [file for file in sorted(FOLDER.glob("*/*.yaml")) if file.parent.name != "pairing"]
    return {"keys": keys, "choices": [f"{file.parent.name}={file.stem}" for file in files]}


if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp(prefix="v01-"))
    train(load_config([*RUN, "run.max_updates=2", "run.dir=run"]))
    store_adapter()
    orders = {
        agent: likeliest_orders(agent) for agent in ("run", "run/checkpoints/00000002/members/member-1", "adapter")
    }
    Path("expected.json").write_text(json.dumps({"overrides": RUN, "orders": orders, **store_game()}))
    for page in Path("run").rglob("*.html"):  # they are large, and are written again from the rest
        page.unlink()
    shutil.copy(min(Path("run/games").iterdir()), "saved.json.gz")
    shutil.make_archive(str(HERE / "stored"), "xztar", owner="root", group="root")

    surface = runpy.run_path(str(HERE / "surface.py"))
    lines = [
        *surface["commands"](),
        *surface["json_output"]("saved.json.gz"),
        *surface["routes"](),
        *surface["metrics"](),
    ]
    (HERE / "surface.txt").write_text("\n".join(sorted(set(lines))) + "\n")
    (HERE / "settings.json").write_text(json.dumps(settings(), indent=1) + "\n")
