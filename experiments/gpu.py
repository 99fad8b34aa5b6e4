"""Every figure of the GPU path in one table: `make bench-gpu`, or `python -m experiments.gpu [CHECK...]`.

Each check is one command in a process of its own, so it has the card to itself, and its failure does not stop the rest.
The sizes suit 24 GiB. With `--rehearse`, the checks that need neither CUDA nor vLLM run on the CPU under bfloat16
autocast, on a tiny random model, and their speeds have no goals.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from detente.benchmarks.measuring import usable_cores
from detente.conf.policies import LmConfig
from detente.store.run import RunFolder

from .gpu_presets import write_model

MODEL = "Qwen/Qwen2.5-1.5B-Instruct"
LEAST_RATIO, LEAST_TOKENS, MOST_RATIO_ERROR = 5, 25_000, 0.5
UPDATES, TIMED_UPDATES = 6, 3
RUNS = {
    "net": ["experiment=selfplay_gpu"],
    "net-gpu-rollouts": ["experiment=selfplay_gpu", "rollout.gpu=true"],
    "lm-torch": ["experiment=lm_gpu", "serving=torch"],
    "lm-cuda-graphs": ["experiment=lm_gpu", "serving=torch", "policy.cuda_graphs=true"],
    "lm-vllm": ["experiment=lm_gpu"],
}
CHECKS = ("tests", "grpo", *RUNS)
REHEARSED = ("grpo", "net", "lm-torch", "lm-cuda-graphs")
_LAYERS = 28  # all of MODEL's, so that the learner's tokens go through the whole of it
_MOST_SECONDS = 1800  # for one check
_TINY_MODEL = {"vocab_size": 49152, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
_TINY_MODEL |= {"num_attention_heads": 4, "num_key_value_heads": 2}


class Figure(NamedTuple):
    name: str
    value: str
    goal: str = ""
    is_met: bool = True


class Session(NamedTuple):
    folder: Path  # for each check's log, and its run
    model: str
    is_rehearsal: bool

    def command(self, check: str) -> list[str]:
        detente = str(Path(sys.executable).with_name("detente"))
        if check == "tests":
            return [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/test_gpu.py"]
        if check == "grpo":
            groups, steps = (2, 1) if self.is_rehearsal else (16, 4)
            sizes = f"--groups {groups} --steps {steps} --rounds 1 --dtype bfloat16 --lora-layers {_LAYERS} --json"
            return [detente, "bench", "grpo", "--model", self.model, *sizes.split()]
        return [detente, "train", *self.overrides(check)]

    def overrides(self, check: str) -> list[str]:
        """A short run that still goes through every stage, an evaluation, a checkpoint and the closing games."""
        settings = [*RUNS[check], f"run.dir={self.folder / check}", f"run.max_updates={UPDATES}", "run.final_games=7"]
        settings += ["league.eval_every=4", "league.eval_games=7", "league.gate_games=0"]
        settings += ["league.anchors=[dumbbot]"]
        if check.startswith("lm"):
            settings += [f"policy.model={self.model}", "distil.updates=2"]
        else:
            settings += [f"rollout.actors={min(max(usable_cores() - 3, 1), 13)}"]
        small = ["run.precision=bfloat16", "env.max_year=1901", "rollout.games=2"]
        return settings + (small if self.is_rehearsal else [])

    def figures(self, check: str) -> list[Figure]:
        log = self.folder / f"{check}.log"
        print(f"Running {check}, with its output in {log}", flush=True)
        with log.open("w") as file:
            try:
                failed = subprocess.call(self.command(check), stdout=file, stderr=file, timeout=_MOST_SECONDS)
            except subprocess.TimeoutExpired:
                return [Figure("Finished", f"not in {_MOST_SECONDS} seconds", "yes", is_met=False)]
        lines = log.read_text(errors="replace").strip().splitlines() or [f"status {failed}"]
        if failed:
            return [Figure("Finished", lines[-1][:200], "yes", is_met=False)]
        if check == "grpo":
            return self._beside_trl([line for line in lines if line.startswith('{"ours"')][-1])
        return [Figure("Finished", lines[-1], "yes")] if check == "tests" else self._whole_run(check)

    def _beside_trl(self, printed: str) -> list[Figure]:
        def speed(name: str, value: float, least: int, has_goal: bool) -> Figure:
            return Figure(name, f"{value:,.1f}", f"{least:,} or more" * has_goal, value >= least or not has_goal)

        result = json.loads(printed)
        ours, peer = result["detente"], result["trl"]
        is_hopper = any(card in result["device"] for card in ("H100", "H200"))
        modes = {mode: f"{one:,.1f}" if isinstance(one, float) else one for mode, one in result["trl_modes"].items()}
        return [
            Figure("Device", result["device"]),
            speed("Lead over TRL", result["ratio"], LEAST_RATIO, not self.is_rehearsal),
            Figure("Lead over its fastest mode", f"{result['ratio_fastest_mode']:.1f}"),
            Figure("Samples a second", f"{result['ours']:,.1f}"),
            *(Figure(f"Samples a second, TRL's {mode}", text[:200]) for mode, text in modes.items()),
            speed("Learner's tokens a second", ours["learner_tokens_per_second"], LEAST_TOKENS, is_hopper),
            Figure("Share of the card's peak", f"{ours['share_of_peak']:.0%}" if ours["share_of_peak"] else "unknown"),
            Figure("Peak GiB, ours and TRL's", f"{ours['peak_memory_gib']:.1f}, {peer['peak_memory_gib']:.1f}"),
        ]

    def _whole_run(self, check: str) -> list[Figure]:
        rows = RunFolder(self.folder / check).metrics()
        if len(rows) < UPDATES:
            return [Figure("Updates on Ray", str(len(rows)), str(UPDATES), is_met=False)]
        timed, gap = rows[-TIMED_UPDATES:], max(row["ratio_error"] or 0 for row in rows)
        seconds = rows[-1]["seconds"] - rows[-1 - TIMED_UPDATES]["seconds"]
        figures = [
            Figure("Updates on Ray", str(len(rows)), str(UPDATES)),
            Figure("ratio_error", f"{gap:.2g}", f"below {MOST_RATIO_ERROR}", gap < MOST_RATIO_ERROR),
            Figure("Decisions a second", f"{sum(row['decisions'] for row in timed) / seconds:,.0f}"),
        ]
        if tokens := sum(row.get("learner_tokens") or 0 for row in timed):
            speed = tokens / sum(row["learner_seconds"] for row in timed)
            figures.append(Figure("Learner's tokens a second", f"{speed:,.0f}"))
        return figures


def report(session: Session, checks: Sequence[str]) -> str | None:
    """Run the checks and print their table. Returns which of them failed, if any did."""
    rows = [(check, figure) for check in checks for figure in session.figures(check)]
    print("\n| Check | Figure | Value | Goal | Result |\n|---|---|---|---|---|")
    for check, (name, value, goal, is_met) in rows:
        print(f"| {check} | {name} | {value} | {goal} | {('ok' if is_met else 'FAIL') if goal else ''} |", flush=True)
    failed = " ".join(dict.fromkeys(check for check, figure in rows if not figure.is_met))
    return f"Failed: {failed}. The logs are in {session.folder}." if failed else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; by default all")
    parser.add_argument("--model", help=f"a name or a folder; by default {MODEL}")
    parser.add_argument("--rehearse", action="store_true", help="on a machine without a GPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"{min(unknown)} is not one of {', '.join(CHECKS)}")
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.error("PyTorch finds no GPU. Run `detente doctor experiment=lm_gpu` to learn why, or add --rehearse.")
    folder, model = Path(tempfile.mkdtemp(prefix="detente-gpu-")), arguments.model or MODEL
    if arguments.rehearse and not arguments.model:
        write_model(folder / "model", _TINY_MODEL, LmConfig().model)
        model = str(folder / "model")
    session = Session(folder, model, arguments.rehearse)
    sys.exit(report(session, arguments.checks or (REHEARSED if arguments.rehearse else CHECKS)))
