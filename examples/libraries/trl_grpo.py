"""TRL's GRPOTrainer learns a year's last orders on `TextEnv`: python -m examples.libraries.trl_grpo

A row of the data set is a seed and a power. A completion is scored by playing it in a new game with that seed.
"""

import tempfile
from typing import Any

import typer
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from detente.envs.adapters import TextEnv

POWERS = ("AUSTRIA", "ENGLAND", "FRANCE", "GERMANY", "ITALY", "RUSSIA", "TURKEY")
GROUP = 4


def autumn(seed: int, power: str) -> tuple[TextEnv, list[dict[str, str]]]:
    """A game in which the power held all its units in the spring of 1901, and its next prompt."""
    env = TextEnv([power], "greedy", max_year=1901)
    env.reset(seed)
    return env, env.step({power: ""})[0][power]


def reward(completions: list[list[dict[str, str]]], seed: list[int], power: list[str], **_: object) -> list[float]:
    """The sum of the four levels. At first it is validity that differs within a group."""
    steps = (
        autumn(one, own)[0].step({own: completion[0]["content"]})[1][own]
        for completion, one, own in zip(completions, seed, power, strict=True)
    )
    return [sum(levels.values()) for levels in steps]


def train(model: str, steps: int, tokens: int, folder: str) -> GRPOTrainer:
    rows: list[dict[str, Any]] = [{"seed": seed, "power": POWERS[seed % len(POWERS)]} for seed in range(steps)]
    settings = GRPOConfig(
        folder,
        max_steps=steps,
        num_generations=GROUP,
        per_device_train_batch_size=GROUP,
        max_completion_length=tokens,
        learning_rate=2e-4,
        logging_steps=1,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
    )
    data = Dataset.from_list([row | {"prompt": autumn(row["seed"], row["power"])[1]} for row in rows])
    trainer = GRPOTrainer(model, reward, settings, data, peft_config=LoraConfig(target_modules="all-linear"))
    trainer.train()
    return trainer


def main(model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", steps: int = 10, tokens: int = 48) -> None:
    with tempfile.TemporaryDirectory() as folder:
        train(model, steps, tokens, folder)


if __name__ == "__main__":
    typer.run(main)
