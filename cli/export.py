"""The commands that take work elsewhere: `export` writes a language model, and `dataset` writes turns as chats."""

import json
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from ..conf.evaluation import DEFAULT_MAX_YEAR
from ..envs.errors import InputError
from . import matches

if TYPE_CHECKING:
    from ..policies.lm.exported import ExportSettings

_LAST_YEAR = 1912  # of the games whose positions an export is fitted on
_CARD = """\
---
{base}library_name: {library}
pipeline_tag: text-generation
tags: [diplomacy]
---

# A model that plays Diplomacy

`detente export` made it from `{model}`, whose licence applies. It writes orders on the {one.map} map with
no constraint on its decoding. It writes nothing else, so it cannot chat or negotiate.

| At temperature 1, on {one.held_out} units that the export was not fitted on | |
|---|---|
| Replies that are legal orders | {one.legal:.1%} |
| Probability shared with the trained policy at temperature {one.temperature:g} | {one.agreement:.1%} |

## Prompts

One request gives one order. Its prompt ends with the start of that unit's line, and the reply finishes it. Use this
folder's chat template, which moves that part into the assistant's message. For example:

```json
{example}
```

Détente makes the prompts from a game of the `diplomacy` package, and reads the replies. In this folder:

```python
import diplomacy
from detente.policies.lm.exported import ExportedModel
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

tokenizer, model = AutoTokenizer.from_pretrained("."), AutoModelForCausalLM.from_pretrained(".")


def reply(messages):
    prompt = tokenizer.apply_chat_template(messages, return_tensors="pt")
    tokens = model.generate(**prompt, generation_config=GenerationConfig.from_pretrained("."))
    return tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)


orders = ExportedModel(".").orders(diplomacy.Game(), "FRANCE", reply)
```

## Serving it

```sh
{serve}
detente eval {agent} --vs dumbbot --games 7
```
"""


def export(
    agent: Annotated[str, typer.Argument(help="pretrained_lm, or a language model's run, checkpoint or member.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")],
    merged: Annotated[bool, typer.Option("--merged/--adapter", help="Write a whole model, or a PEFT adapter.")] = True,
    temperature: Annotated[
        float, typer.Option(min=0.01, max=2, help="At 1, the export imitates the agent at this temperature.")
    ] = 0.5,
    turns: Annotated[int, typer.Option(min=32, max=5000, help="The most random turns to fit and test it on.")] = 1536,
    as_json: matches.AsJson = False,
) -> None:
    """Write a language model that Transformers and vLLM load, and that gives legal orders there with no constraint."""
    from ..envs.bots import BOTS
    from ..envs.engine.batch import Engine
    from ..policies.agents import find_checkpoint, load_weights

    config, weights = (None, None) if agent in BOTS else load_weights(agent)
    if config is None or config.name != "lm" or weights is None:
        raise InputError(f"{agent} is no trained language model. `detente dataset` writes any agent's turns as chats.")
    if not temperature > 0:
        raise InputError(f"The temperature must be above 0, not {temperature}.")
    env = find_checkpoint(agent)[0].state.get("config", {}).get("env", {})
    engine = Engine(
        env.get("map", "standard"), fog=env.get("fog", False), teams=env.get("teams", ()), max_year=_LAST_YEAR
    )
    with _created(output, is_folder=True) as folder:
        from ..policies.lm import export as exporter

        exporter.logger.setLevel(logging.INFO)
        folder.mkdir()
        settings = exporter.export(config, weights, engine, folder, temperature, turns, merged)
        (folder / "README.md").write_text(_card(settings), encoding="utf-8")
    if settings.legal < exporter.LEGAL_GOAL:
        exporter.logger.warning("Too few of its replies are legal. Raise --turns, or train the agent for longer.")
    commands = _commands(settings, output)
    if as_json:
        figures = settings.model_dump(include={"temperature", "units", "held_out", "legal", "agreement"})
        print(json.dumps({"folder": str(output), "merged": merged, **figures, **commands}))
    else:
        print(f"Wrote {output}. Legal replies: {settings.legal:.1%}. Agreement with {agent}: {settings.agreement:.1%}.")
        print(f"To play it:\n  {commands['serve']}\n  detente eval {shlex.quote(commands['agent'])} --vs dumbbot")


def _commands(settings: "ExportSettings", folder: Path) -> dict[str, str]:
    """The command that serves the export, and the name of the agent that plays it there."""
    from ..policies.lm.export import LONGEST_REPLY
    from ..serving.vllm_backend import lora_room

    policy, words = settings.policy, [str(folder), "--served-model-name=detente"]
    if settings.lora_rank:
        words = [policy.model, *([f"--revision={policy.revision}"] if policy.revision else []), "--enable-lora"]
        words += ["--lora-modules", f"detente={folder}", f"--max-lora-rank={lora_room(settings.lora_rank)}"]
        words += [f"--chat-template={folder / 'chat_template.jinja'}", "--generation-config=vllm"]
    limits = f"max_tokens={LONGEST_REPLY}&on_cut_off=play&rpm=100000&concurrency=32&budget=1000000000"
    return {
        "serve": shlex.join(["vllm", "serve", *words, "--host=127.0.0.1"]),
        "agent": f"openai:detente?url=http://127.0.0.1:8000/v1&export={quote(str(folder))}&{limits}",
    }


def _card(settings: "ExportSettings") -> str:
    model, commands = settings.policy.model, _commands(settings, Path())
    return _CARD.format(
        one=settings,
        model=model,
        base="" if os.path.isdir(model) else f"base_model: {model}\n",
        library="peft" if settings.lora_rank else "transformers",
        example=json.dumps(settings.example, indent=2, ensure_ascii=False),
        serve=commands["serve"],
        agent=shlex.quote(commands["agent"]),
    )


def dataset(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=f"{matches.AGENT_HELP} Or a file or folder of saved games.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new JSONL file.")],
    games: Annotated[int, typer.Option(min=1, max=1_000_000, help="Games that an agent plays in every seat.")] = 10,
    seed: matches.Seed = 0,
    max_year: matches.MaxYear = DEFAULT_MAX_YEAR,
    map_name: matches.MapName = "standard",
    fog: matches.Fog = False,
    press_rounds: matches.PressRounds = 0,
    temperature: matches.Temperature = None,
    as_json: matches.AsJson = False,
) -> None:
    """Write an agent's turns, or those of saved games, as chats for supervised fine-tuning."""
    from ..conf.api import without_limits
    from ..envs.engine.batch import Engine
    from ..envs.saved.files import game_files
    from ..policies.agents import DEFAULT_TEMPERATURE, load_player
    from ..policies.api.player import clients_of, keeping_replies
    from ..rollout.dataset import played_chats, saved_chats

    options = games, seed, max_year, map_name, fog, press_rounds, temperature
    chats: Iterator[dict[str, Any] | None]
    keeping: AbstractContextManager[None]
    if not _is_saved_games(source):
        player = load_player(source, DEFAULT_TEMPERATURE if temperature is None else temperature)
        engine = Engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds)
        chats = played_chats(engine, player, games, seed)
        keeping = keeping_replies(clients_of([player]), f"dataset {without_limits(source)} {options}")
    elif all(context.params[str(one.name)] == one.default for one in context.command.params[2:-1]):
        chats, keeping = saved_chats(game_files(Path(source).expanduser())), nullcontext()
    else:
        raise InputError("Saved games are written whole and as they were played, so give only --output and --json.")
    report = {"chats": 0, "skipped": 0}
    with keeping, _created(output, is_folder=False) as draft, draft.open("w", encoding="utf-8") as file:
        for chat in chats:
            report["chats" if chat else "skipped"] += 1
            file.write(f"{json.dumps(chat)}\n" if chat else "")
        if not report["chats"]:
            raise InputError(f"{source} has no turn in which every unit has a legal order.")
    skipped = f" Left out {report['skipped']:,} turns with a missing or illegal order." if report["skipped"] else ""
    print(json.dumps({"file": str(output), **report}) if as_json else f"Wrote {report['chats']:,} chats.{skipped}")


def _is_saved_games(source: str) -> bool:
    """Whether the name is that of a file or folder which is no agent. A bot's name is always the bot."""
    from ..conf.league import PRETRAINED_NAMES
    from ..envs.bots import BOTS
    from ..store.checkpoint import INDEX
    from ..store.run import MANIFEST

    path = Path(os.path.expanduser(source))
    marks = path / INDEX, path / MANIFEST, path / ".." / ".." / INDEX  # of a checkpoint, a run and a member
    return source not in (*BOTS, *PRETRAINED_NAMES, "") and os.path.exists(path) and not any(map(os.path.exists, marks))


@contextmanager
def _created(path: Path, *, is_folder: bool) -> Iterator[Path]:
    """Give a hidden path to write to, which takes the place of `path` if the block ends without an error."""

    def refuse_if_taken() -> None:
        if os.path.lexists(path) and not (is_folder and path.is_dir() and not any(path.iterdir())):
            raise InputError(f"{path} exists already. Give --output a new name.")

    try:
        refuse_if_taken()
        (target := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".detente-", dir=target.parent) as hidden:
            yield (draft := Path(hidden) / "draft")
            refuse_if_taken()
            draft.rename(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
