"""The table of `make bench-gpu`, with small commands in place of those that need a GPU."""

import json
import sys

import pytest

from detente.conf.load import load_config
from experiments import gpu

BENCH = {
    "ours": 90.0,
    "ratio": 6.0,
    "ratio_fastest_mode": 4.5,
    "detente": {"learner_tokens_per_second": 9000.0, "share_of_peak": None, "peak_memory_gib": 12.0},
    "trl": {"peak_memory_gib": 14.0},
    "trl_modes": {"generate": 15.0, "vllm": "CUDA out of memory."},
}


@pytest.mark.parametrize(("device", "failed"), [("NVIDIA L4", "lm-vllm."), ("NVIDIA H200", "lm-vllm grpo.")])
def test_the_table_goes_on_after_a_failure_and_names_each_check_that_failed(tmp_path, capsys, device, failed):
    programs = {"lm-vllm": "exit('No vLLM.')", "grpo": f"print({json.dumps(BENCH | {'device': device})!r})"}

    class Session(gpu.Session):
        def command(self, check):
            return [sys.executable, "-c", programs[check]]

    assert gpu.report(Session(tmp_path, "model", False), list(programs)).startswith(f"Failed: {failed}")
    table = capsys.readouterr().out.splitlines()
    assert "| lm-vllm | Finished | No vLLM. | yes | FAIL |" in table
    assert "| grpo | Lead over TRL | 6.0 | 5 or more | ok |" in table
    assert "| grpo | Samples a second, TRL's vllm | CUDA out of memory. |  |  |" in table


@pytest.mark.parametrize("check", gpu.RUNS)
def test_each_run_is_valid_needs_a_gpu_and_is_timed_after_distillation(tmp_path, check):
    config = load_config(gpu.Session(tmp_path, gpu.MODEL, False).overrides(check))
    assert (config.cluster.gpus, config.cluster.ray) == (True, True)
    assert config.stage_at(gpu.UPDATES - gpu.TIMED_UPDATES).name == "improve"
