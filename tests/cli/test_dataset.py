import json

import diplomacy
import pytest
from diplomacy.utils.export import to_saved_game_format

from detente.conf.policies import LmConfig
from detente.envs.errors import InputError
from detente.envs.text.reasoning import Reply
from detente.envs.text.replies import read_block
from detente.envs.text.speech import speech_in
from tests.api_server import api_server
from tests.exports import detente, saved_member
from tests.tiny_model import build_tiny_model


def dataset(source, file, *options):
    report = json.loads(detente("dataset", source, "-o", file, "--json", *options).stdout)
    rows = list(map(json.loads, file.read_text().splitlines()))
    assert report["chats"] == len(rows)
    return report, rows


def test_an_agents_orders_replay_in_the_diplomacy_package_and_its_seed_fixes_them(tmp_path):
    _, rows = dataset("dumbbot", tmp_path / "one.jsonl", "--games=2", "--max-year=1902")
    game = diplomacy.Game()
    for row in (row for row in rows if row["game"] == 2):
        while game.get_current_phase() != row["phase"]:
            game.process()
        _, user, answer = (message["content"] for message in row["messages"])
        game.set_orders(row["power"], orders := read_block(answer))
        assert f"You are {row['power'].title()}." in user
        assert sorted(game.get_orders(row["power"])) == sorted(orders)
        assert all(order in user for order in orders)
    assert "1902" in game.get_current_phase()
    assert dataset("dumbbot", tmp_path / "two.jsonl", "--games=2", "--max-year=1902")[1] == rows
    assert dataset("dumbbot", tmp_path / "three.jsonl", "--games=2", "--max-year=1902", "--seed=1")[1] != rows


def test_a_message_is_an_answer_in_one_round_and_in_its_recipients_prompt_in_the_next(tmp_path):
    _, rows = dataset("negotiator", tmp_path / "press.jsonl", "--games=1", "--max-year=1901", "--press-rounds=1")
    said = [(row, speech_in(Reply(row["messages"][2]["content"]))) for row in rows[:7]]
    heard = {row["power"]: row["messages"][1]["content"] for row in rows[7:14]}
    assert any(speech.drafts for _, speech in said)
    for row, speech in said:
        for draft in speech.drafts:
            assert draft.text in heard[draft.recipient.upper()]
            assert draft.text not in row["messages"][1]["content"]


def test_what_an_api_model_failed_to_answer_is_left_out(tmp_path):
    answer = "<messages>\n</messages><orders>\nF BRE H\nA MAR H\nA PAR H\n</orders>"
    with api_server(lambda text: answer if "You are France." in text else "I cannot help.") as server:
        options = "--games=1", "--max-year=1901", "--press-rounds=1"
        report, rows = dataset(server.name("openai", "rpm=100000"), tmp_path / "api.jsonl", *options)
    assert [row["power"] for row in rows] == ["FRANCE"] * 4
    assert report["skipped"] == 24


def test_a_local_models_illegal_orders_are_not_written_as_holds(tmp_path):
    config = LmConfig(model=build_tiny_model(tmp_path / "model"), prompt="own", constrained=False, answer_tokens=8)
    member = saved_member(tmp_path / "checkpoint", config)
    with pytest.raises(InputError, match="no turn in which every unit has a legal order"):
        dataset(member, tmp_path / "noise.jsonl", "--games=1", "--max-year=1901")


def test_saved_games_give_each_turn_whose_orders_are_whole_and_legal(tmp_path):
    game = diplomacy.Game()
    game.set_orders("ITALY", ["A VEN - TYR", "A ROM - VEN", "F NAP - ION"])
    game.set_orders("FRANCE", ["A PAR - BUR"])
    game.process()
    (saved := tmp_path / "games").mkdir()
    (saved / "game.json").write_text(json.dumps(to_saved_game_format(game)))
    report, (row,) = dataset(saved, tmp_path / "new" / "saved.jsonl")
    assert (report["skipped"], row["power"], row["phase"]) == (1, "ITALY", "S1901M")
    assert sorted(read_block(row["messages"][2]["content"])) == ["A ROM - VEN", "A VEN - TYR", "F NAP - ION"]

    before = {file: file.read_bytes() for file in tmp_path.rglob("*.json*")}
    with pytest.raises(InputError, match="exists already"):
        detente("dataset", "random", "-o", saved / "game.json")
    with pytest.raises(InputError, match="give only --output"):
        detente("dataset", saved, "-o", tmp_path / "out.jsonl", "--max-year=1905")
    (broken := saved / "later.json").write_text("{")
    with pytest.raises(InputError, match=r"later\.json"):
        detente("dataset", saved, "-o", tmp_path / "out.jsonl")
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file() and file != broken} == before


@pytest.mark.cluster
def test_trls_sft_trainer_learns_from_it(tmp_path):
    from datasets import load_dataset
    from trl import SFTConfig, SFTTrainer

    _, rows = dataset("first", file := tmp_path / "turns.jsonl", "--games=1", "--max-year=1901")
    data = load_dataset("json", data_files=str(file), split="train", cache_dir=str(tmp_path / "cache"))
    steps = {"max_steps": 4, "logging_steps": 1, "per_device_train_batch_size": 1, "learning_rate": 0.02}
    settings = SFTConfig(str(tmp_path), max_length=None, use_cpu=True, bf16=False, report_to=[], **steps)
    trainer = SFTTrainer(build_tiny_model(tmp_path / "model"), settings, train_dataset=data)
    assert rows[0]["messages"][2]["content"] in trainer.processing_class.decode(trainer.train_dataset[0]["input_ids"])
    trainer.train()
    assert trainer.state.log_history[3]["loss"] < trainer.state.log_history[0]["loss"]
