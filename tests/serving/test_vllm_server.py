"""The real `vllm serve` with a tiny model: a member and its export against stock PEFT, and agents that play there."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from detente.conf.policies import LmConfig
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.league.matches import play_match
from detente.policies.agents import load_player
from detente.policies.api.player import take_usage
from detente.serving.vllm_backend import _CPU_DEFAULTS, _LOOPBACK_ONLY
from tests.exports import detente, saved_member
from tests.tiny_model import build_tiny_model

PROMPT = list(range(300, 330))
_SETTINGS = {"tie_word_embeddings": True, "max_position_embeddings": 8192}
pytestmark = pytest.mark.vllm


def request(port, path, body=None):
    data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers), timeout=120) as reply:
        return reply.read()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    model = build_tiny_model(folder / "model", hidden_size=128, initializer_range=0.05, **_SETTINGS)
    member = saved_member(folder / "checkpoint", LmConfig(model=model, prompt="own"))
    report = json.loads(detente("export", member, "-o", folder / "export", "--adapter", "--turns=96", "--json").stdout)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("vllm"), *shlex.split(report["serve"])[1:], f"--port={port}"]
    command += ["--dtype=float32", "--enforce-eager", "--served-model-name=base"]
    command.insert(command.index(f"detente={folder / 'export'}"), f"member={member}")
    # The command looks up its version under the name `vllm`, and the community's CPU wheel has another.
    (folder / "vllm.dist-info").mkdir()
    (folder / "vllm.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm\nVersion: 0.32.0+cpu\n")
    environment = os.environ | _CPU_DEFAULTS | _LOOPBACK_ONLY | {"PYTHONPATH": str(folder)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 600
            while True:
                assert process.poll() is None
                assert time.monotonic() < deadline
                with contextlib.suppress(OSError):
                    request(port, "/health")
                    break
                time.sleep(1)
            yield SimpleNamespace(port=port, model=model, member=member, detente=folder / "export", report=report)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("adapter", ["member", "detente"])
def test_it_loads_a_members_folder_and_an_export(server, adapter):
    def likeliest(model):
        body = {"model": model, "prompt": PROMPT, "max_tokens": 1, "logprobs": 5, "return_tokens_as_token_ids": True}
        best = json.loads(request(server.port, "/v1/completions", body))["choices"][0]["logprobs"]["top_logprobs"][0]
        return {int(token.removeprefix("token_id:")): log_prob for token, log_prob in best.items()}

    trained, untrained = likeliest(adapter), likeliest("base")
    stock = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(server.model, dtype="float32"), getattr(server, adapter)
    )
    expected = stock(torch.tensor([PROMPT])).logits[0, -1].log_softmax(0).tolist()
    assert trained == pytest.approx({token: expected[token] for token in trained}, abs=1e-3)
    assert untrained != pytest.approx({token: expected[token] for token in untrained}, abs=0.05)


def test_the_openai_compatible_agent_plays_a_game_against_it(server):
    player = load_player(f"openai:base?url=http://127.0.0.1:{server.port}/v1&max_tokens=24&on_cut_off=play&timeout=300")
    result = play_match(Engine(max_year=1901, press_rounds=1), player, BOTS["first"], 1, 0)
    usage = take_usage([player])
    print(usage)
    assert result.own_centres[0] >= 3
    assert usage["api_requests"] >= 4
    assert usage["api_failed"] == 0
    assert usage["api_tokens"] > 500 * usage["api_requests"]


def test_the_exports_agent_gives_about_as_many_legal_orders_there_as_the_export_measured(server):
    player = load_player(server.report["agent"].replace(":8000/", f":{server.port}/"))
    play_match(Engine(max_year=1902), player, BOTS["first"], 7, 0)
    usage = take_usage([player])
    print(server.report, usage)
    assert usage["api_requests"] > 50
    assert 1 - usage["api_invalid_orders"] / usage["api_requests"] > server.report["legal"] - 0.15 > 0
