"""An adapter's folder in the real `vllm serve`, against stock PEFT."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from conf.language_model import LmConfig
from policies.lm.files import to_files
from policies.lm.policy import LmPolicy
from serving.vllm_backend import _CPU_DEFAULTS, _LOOPBACK_ONLY
from tests.tiny_model import build_tiny_model, random_weights

PROMPT = list(range(300, 330))


def ask(server, port, model):
    body = {"model": model, "prompt": PROMPT, "max_tokens": 1, "logprobs": 5, "return_tokens_as_token_ids": True}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/completions", json.dumps(body).encode(), headers)
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 400
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), direct.open(request, timeout=120) as reply:
            best = json.load(reply)["choices"][0]["logprobs"]["top_logprobs"][0]
            return {int(token.removeprefix("token_id:")): log_prob for token, log_prob in best.items()}
        time.sleep(1)
    pytest.fail("The server never answered.")


@pytest.mark.vllm
def test_vllm_serve_loads_a_members_folder(tmp_path):
    model = build_tiny_model(tmp_path / "model", hidden_size=128, num_attention_heads=2, num_key_value_heads=2)
    config, member = LmConfig(model=model), tmp_path / "member-0"
    member.mkdir()
    for name, content in to_files(config, random_weights(LmPolicy(config), 1)).items():
        (member / name).write_bytes(content)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("vllm"), "serve", model, "--host=127.0.0.1", f"--port={port}"]
    command += ["--dtype=float32", "--enforce-eager", "--enable-lora", "--lora-modules", f"detente={member}"]
    # The command looks up its version under the name `vllm`, and the community's CPU wheel has another.
    (tmp_path / "vllm.dist-info").mkdir()
    (tmp_path / "vllm.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm\nVersion: 0.32.0+cpu\n")
    environment = os.environ | _CPU_DEFAULTS | _LOOPBACK_ONLY | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            trained, untrained = ask(server, port, "detente"), ask(server, port, model)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)

    stock = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model), member)
    expected = stock(torch.tensor([PROMPT])).logits[0, -1].log_softmax(0).tolist()
    assert trained == pytest.approx({token: expected[token] for token in trained}, abs=1e-3)
    assert untrained != pytest.approx({token: expected[token] for token in untrained}, abs=0.05)
