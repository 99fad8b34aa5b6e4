"""An arena on a real server that is killed twice, beside one that is not, and beside its estimate.

    python -m experiments.arena model FOLDER
    vllm serve FOLDER --host 127.0.0.1 --served-model-name east west rambler --dtype float32 --enforce-eager
    python -m experiments.arena play http://127.0.0.1:8000 OUT

The model is tiny and random, with SmolLM2's tokenizer. Under two names a grammar makes it choose among replies.
"""

import json
import multiprocessing
import re
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

from detente.conf.arena import ArenaFile
from detente.league.arena import Arena
from detente.league.arena_estimate import estimate
from detente.league.arena_results import leaderboard
from detente.reports.arena.page import write_page

HOLDS = "A VIE H;F LON H;F BRE H;A BER H;A ROM H;A MOS H;A SMY H"
MOVES = {"east": ["A BUD - SER;A CON - BUL", "F SEV - RUM"], "west": ["A MAR - SPA;F KIE - DEN", "F KIE - HOL"]}


def write_model(folder: str) -> None:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed

    set_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.for_model("llama", vocab_size=49152, max_position_embeddings=4096, eos_token_id=2, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").save_pretrained(folder)


def settings(url: str) -> ArenaFile:
    shared = {"url": f"{url}/v1", "rpm": 60_000, "concurrency": 8, "temperature": 0, "price": {"input": 1, "output": 4}}
    players: dict[str, Any] = {"negotiator": "negotiator", "greedy": "greedy"}
    players["rambler"] = {"agent": "openai:rambler", "max_tokens": 4, "on_cut_off": "play", **shared}
    for name, options in MOVES.items():
        replies = [f"<orders>{moves};{HOLDS}</orders>To All: I propose peace." for moves in options]
        extra = {"structured_outputs": {"choice": replies}}
        players[name] = {"agent": f"openai:{name}", "max_tokens": 200, "extra": extra, **shared}
    return ArenaFile(players=players, rounds=1, max_year=1901, press_rounds=1, positions=0)


def answered(url: str) -> int:
    with urllib.request.urlopen(f"{url}/metrics") as metrics:
        counts = re.findall(r'^vllm:request_success_total.*"(?:stop|length)".* (\S+)$', metrics.read().decode(), re.M)
    return int(sum(map(float, counts)))


def play(url: str, out: Path) -> None:
    file, tables = settings(url), []
    forecast = estimate(Arena(file, out / "whole"))

    def kept(folder: Path) -> list[str]:
        return [row["request"] for row in Arena(file, folder).rows() if "request" in row]

    for folder, kills in ((out / "whole", []), (out / "killed", [0.25, 0.65])):
        before = answered(url)
        for share in kills:
            process = multiprocessing.get_context("fork").Process(target=Arena(file, folder).play, args=(print,))
            process.start()
            while process.is_alive() and len(kept(folder)) < share * forecast["requests"]:
                time.sleep(2)
            process.kill()
            process.join()
            print(f"Exit code {process.exitcode}, with {len(kept(folder))} replies kept")
        (arena := Arena(file, folder)).play(print)
        write_page(arena, report := leaderboard(arena))
        results = {name: row | {"seconds": None} for name, row in report["results"].items()}
        tables.append(json.dumps([report["ratings"], results, report["differences"]]))
        keys, served = kept(folder), answered(url) - before
        print(
            f"{folder.name}: {len(keys)} replies, {len(set(keys))} distinct, {served} served, {report['spent']} spent"
        )
    print(f"The same table: {tables[0] == tables[1]}")
    for name, row in forecast["results"].items():
        print(f"{name}: estimated {row['tokens']:,} tokens, took {results[name]['tokens']:,}")


if __name__ == "__main__":
    write_model(sys.argv[2]) if sys.argv[1] == "model" else play(sys.argv[2], Path(sys.argv[3]))
