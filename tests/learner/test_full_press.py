"""The language model with press: a warm start on messages, prefixes kept between rounds, and GRPO on whole games."""

import numpy as np
import pytest

from detente.conf.errors import ConfigError
from detente.learner.update import Learner
from detente.policies.lm.sampler import answer, prefix_cache
from detente.rollout.demonstrations import demonstrations
from detente.rollout.games import SELF
from tests.press_games import Game
from tests.small_runs import samples_of, small_config, small_run, targets_of
from tests.tiny_model import build_tiny_model, random_weights


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    model = f"policy.model={build_tiny_model(tmp_path_factory.mktemp('model'))}"
    return ["experiment=full_press", "policy=lm", model, "run.init_from=null", "env.max_year=1901"]


@pytest.mark.parametrize("more", [[], ["policy.press=free", "policy.message_tokens=400"]], ids=["structured", "free"])
def test_a_warm_start_shows_the_messages_that_the_agent_sent(settings, more):
    config = small_config(*settings, *more, "warm_start.turns=7")
    shown, encoder = demonstrations(config), Learner(config).policy.model.encoder
    turns, count = shown.turns(), 0
    for turn, tasks in enumerate(encoder.segments(turns)):
        *rounds, _ = encoder.shown(tasks, turns, turn, shown.orders[turns.rows(turn)])
        name = turns.map.powers[turns.power[turn]]
        for at, walk in enumerate(rounds):
            sent = [one for one in turns.briefings[turn].messages if (one.sender, one.round) == (name, at)]
            lines = [line for line in encoder.decode(walk.answer).splitlines() if line.startswith("To ")]
            assert lines == [
                f"To {one.recipient.title()}: {one.text} <truth_status>TRUTH</truth_status>" for one in sent
            ]
            assert len(sent) <= config.policy.messages
            count += len(sent)
    assert count >= 7


def test_a_round_computes_only_what_is_new_and_gives_the_same_answers(settings, monkeypatch):
    policy, game = Learner(small_config(*settings, "policy.pack_tokens=700")).policy, Game()
    model, everyone = policy.model, np.ones((1, 7), bool)
    adapter, prefixes, hidden, computed = (
        model.adapter(random_weights(policy, 1)),
        prefix_cache(policy.config),
        model.hidden,
        [],
    )
    monkeypatch.setattr(
        model, "hidden", lambda tree, cache, start: computed.append(len(tree) - start) or hidden(tree, cache, start)
    )

    def play(at, prefixes):
        computed.clear()
        tasks = model.encoder.tasks(game.phase.turns(everyone, at)[1])
        return answer(model, adapter, tasks, range(7), 1, prefixes), sum(computed), tasks

    first = play(0, prefixes)[2]
    game.say("FRANCE", "ITALY", "I propose peace.").say("RUSSIA", "GLOBAL", "I will order A MOS H.")
    (kept, cheap, _), (fresh, dear, _) = play(1, prefixes), play(1, None)
    assert [one.walk.answer for one in kept] == [one.walk.answer for one in fresh]
    assert np.concatenate([one.log_probs for one in kept]) == pytest.approx(
        np.concatenate([one.log_probs for one in fresh]), abs=1e-4
    )
    borders = sum(len(model.encoder.tokenizer.encode(model.encoder.decode(one.prompt).split("\n")[4])) for one in first)
    assert dear - cheap > borders


def test_each_turn_gets_its_seats_whole_return_against_its_powers_mean():
    config = small_config(
        "algo=grpo", "algo.groups=games", "algo.baseline=power", "env.max_year=1902", "rollout.games=5"
    )
    learner = Learner(config)
    samples = samples_of(learner, SELF)
    turn = samples.turn
    assert (samples.starts.sum(), turn["rows"].min()) == (35, 1)
    for sequence in np.unique(turn["sequence"]):
        own = turn[turn["sequence"] == sequence]
        assert own["reward"] == pytest.approx(own["levels"][:, :2].sum(), abs=1e-6)
    advantage = targets_of(learner, samples)[0].advantage
    by_turn = advantage[samples.turns().first_row[:-1]]
    for power in range(7):
        reward = turn["reward"][turn["power"] == power]
        expected = (reward - reward.mean()) / max(reward.std(), 1 / 72)
        assert by_turn[turn["power"] == power] == pytest.approx(expected, abs=1e-3)


def test_the_preset_warm_starts_talks_and_logs_all_four_levels(settings, tmp_path):
    small = ["rollout.games=2", "rollout.years=1", "warm_start.turns=4", "run.max_updates=1", "env.map=pure"]
    (row,) = small_run(tmp_path, *settings, *small, "league.opponents={current: 1}", "env.press_rounds=2").metrics()
    assert row["turns"] >= 28
    assert row["ratio_error"] < 1e-3
    assert row["labels"] > 0
    assert all(row[f"reward_{level}"] is not None for level in ("year", "game", "validity", "diplomacy"))


def test_whole_games_need_the_baseline_of_a_power():
    with pytest.raises(ConfigError, match=r"algo\.groups=games needs algo\.baseline=power"):
        small_config("algo=grpo", "algo.groups=games")
