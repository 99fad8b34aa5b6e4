"""`TextEnv` under other people's tools: `vf-eval` against a model on loopback, and TRL's `GRPOTrainer`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from detente.envs.adapters import TextEnv
from tests.api_server import api_server
from tests.tiny_model import build_tiny_model

pytestmark = pytest.mark.cluster


def first_legal_orders(prompt):
    """It leaves out its last unit, which costs validity."""
    legal = prompt.partition("Your legal orders:\n")[2].splitlines()
    orders = [line.split(", ")[-1] for line in legal if re.match(r"[AF] [A-Z]{3}", line)]
    return "<think>To Italy: my secret plan</think>To All: Peace\n<orders>\n" + "\n".join(orders[:-1]) + "\n</orders>"


def vf_eval(folder, *options):
    """One episode of France and Italy against a stand-in. Returns the process, the episode and the server."""
    with api_server(first_legal_orders) as server:
        url = re.search(r"url=([^&]+)", server.name("openai"))[1]
        command = [Path(sys.executable).with_name("vf-eval"), "detente-diplomacy", "--no-push", "--no-rich", "-n", "1"]
        command += ["--model", "stand-in", "--client.base-url", url, "--client.api-key-var", "NO_KEY", "-o", folder]
        command += ["--env.taskset.powers", '["FRANCE", "ITALY"]', "--env.taskset.max-year", "1901", *options]
        environment = os.environ | {"HOME": str(folder), "NO_PROXY": "127.0.0.1,localhost"}
        done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=300)
    (episode,) = map(json.loads, next(folder.rglob("traces.jsonl")).read_text().splitlines())
    return done, episode, server


def test_a_seat_that_reaches_its_limit_fails_the_episode_and_earns_nothing(tmp_path):
    _, episode, _ = vf_eval(tmp_path, "--env.italy.max-turns", "1")
    assert "The seat of ITALY ended before the game did" in json.dumps(episode)
    assert not any(trace.get("rewards") for trace in episode["traces"])


def test_vf_eval_plays_seats_with_press_and_reports_each_level(tmp_path):
    done, episode, server = vf_eval(tmp_path, "--env.taskset.press-rounds", "1", "--env.italy.model", "another")
    assert done.returncode == 0, done.stderr[-3000:]
    rewards = {trace["agent"]["name"].upper(): trace["rewards"] for trace in episode["traces"]}

    env, steps = TextEnv(["FRANCE", "ITALY"], max_year=1901, press_rounds=1), []
    prompts = env.reset(0)
    while prompts:
        prompts, earned = env.step({power: first_legal_orders(one[1]["content"]) for power, one in prompts.items()})
        steps.append(earned)
    for power in env.powers:
        assert list(rewards[power]) == ["year", "game", "validity", "diplomacy"]
        for level, reward in rewards[power].items():
            assert reward["score"] == pytest.approx(sum(step[power][level] for step in steps))
        assert rewards[power]["validity"]["score"] < 0 < rewards[power]["game"]["score"]
    bodies = [request.body for request in server.requests]
    assert {body["model"] for body in bodies} == {"stand-in", "another"}
    assert {len(body["messages"]) for body in bodies} == {2}
    assert "Peace" in bodies[-1]["messages"][1]["content"]
    assert "secret" not in json.dumps(bodies)


def test_the_trl_example_takes_steps_on_the_games_rewards(tmp_path, monkeypatch):
    from examples.libraries import trl_grpo

    def score(text):
        return trl_grpo.reward([[{"content": text}]], [0], ["FRANCE"])[0]

    assert score("A MAR - SPA\nA PAR H\nF BRE H") > score("A MAR H\nA PAR H\nF BRE H") > score("Hello")

    def with_a_tie_break(completions, **columns):
        """A random model gives no legal order, so its groups tie."""
        rewards = reward(completions, **columns)
        return [own + 0.01 * place for place, own in enumerate(rewards)]

    reward = trl_grpo.reward
    monkeypatch.setattr(trl_grpo, "reward", with_a_tie_break)
    trainer = trl_grpo.train(build_tiny_model(tmp_path / "model", max_position_embeddings=4096), 2, 8, str(tmp_path))
    assert trainer.state.global_step == 2
    assert all(row["grad_norm"] > 0 for row in trainer.state.log_history[:2])
    assert any(weight.any() for name, weight in trainer.model.named_parameters() if "lora_B" in name)
