"""`detente doctor`, on machines that are fit and on some that are not."""

import os

import pytest
from typer.testing import CliRunner

from detente.cli.main import app
from detente.cluster.doctor.sampling import gap
from detente.conf.load import load_config
from detente.envs.errors import InputError
from detente.policies.lm import hub, sampler
from detente.policies.lm.sampler import local_sampler
from detente.serving.gpu import cache_bytes
from detente.serving.vllm_backend import VllmBackend
from tests.s3_server import s3_server
from tests.tiny_model import build_tiny_model


def doctor(*overrides):
    result = CliRunner().invoke(app, ["doctor", *overrides], catch_exceptions=False)
    return result.exit_code, {line[6:].partition(":")[0]: line for line in result.stdout.splitlines()}


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    return ["policy=lm", f"policy.model={build_tiny_model(tmp_path_factory.mktemp('model'))}"]


def test_a_fit_machine_passes_for_both_policies_and_nothing_is_left(tmp_path, lm):
    for policy in ([], lm):
        status, lines = doctor("cluster=none", f"run.dir={tmp_path}/new/run", *policy)
        assert (status, list(lines)) == (0, ["GPU", "Storage", "Ray", "Memory", "Sampler"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "cuda", "overrides", "remedy"),
    [
        (
            "echo 550.54.15",
            "12.8",
            ["serving=vllm"],
            "vLLM needs NVIDIA driver 580 or later, and this machine has 550.54.15",
        ),
        ("echo 550.54.15", "13.0", [], "needs NVIDIA driver 580 or later, and this machine has 550.54.15"),
        ("echo 470.82.01", "12.8", [], "needs NVIDIA driver 525 or later, and this machine has 470.82.01"),
        ("echo 550.54.15", None, [], "Install a build of PyTorch"),
        ("echo Driver/library version mismatch; exit 18", "13.0", [], "reboot"),
    ],
)
def test_an_unfit_driver_is_named(tmp_path, monkeypatch, lm, script, cuda, overrides, remedy):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.version.cuda", cuda)
    monkeypatch.setattr("detente.cluster.doctor.sampling.gap", lambda _: "")
    monkeypatch.setattr("detente.cluster.doctor.machine.nodes", lambda _: "")
    status, lines = doctor(f"run.dir={tmp_path}/run", *lm, *overrides)
    assert status == 1
    assert remedy in lines["GPU"]


def test_a_model_that_does_not_fit_is_not_loaded(tmp_path, monkeypatch, lm):
    monkeypatch.setattr(hub, "free_bytes", lambda _: 1000)
    status, lines = doctor("cluster=none", f"run.dir={tmp_path}", *lm)
    assert (status, lines["Sampler"][:4]) == (1, "skip")
    assert "Lower policy.pack_tokens" in lines["Memory"]


@pytest.mark.parametrize(("dtype", "remedy"), [("auto", "another policy.model"), ("bfloat16", "policy.dtype=float32")])
def test_a_sampler_at_another_temperature_fails(tmp_path, monkeypatch, lm, dtype, remedy):
    on_host = sampler._on_host
    monkeypatch.setattr(sampler, "_on_host", lambda logits, generator: on_host(2 * logits, generator))
    status, lines = doctor("cluster=none", f"run.dir={tmp_path}", *lm, f"policy.dtype={dtype}")
    assert status == 1
    assert "more than rounding" in lines["Sampler"]
    assert remedy in lines["Sampler"]


def test_a_gap_from_vllm_is_not_answered_with_float32_which_it_refuses(lm, monkeypatch):
    async def as_the_base_model(config, _weights, turns):
        return local_sampler(config.policy, None).sample(turns)

    monkeypatch.setattr("detente.cluster.doctor.sampling._by_vllm", as_the_base_model)
    with pytest.raises(InputError, match=r"more than rounding\. Use serving=torch\.$"):
        gap(load_config([*lm, "serving=vllm"]))


def test_vllm_refuses_float32_on_a_gpu_before_it_starts(lm, monkeypatch):
    config = load_config([*lm, "serving=vllm", "policy.dtype=float32"])
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    with pytest.raises(InputError, match=r"Set policy\.dtype=auto, or use serving=torch"):
        VllmBackend(config.policy, config.serving, threads=1, gpu_share=1)


def test_vllms_cache_is_what_its_share_leaves():
    assert cache_bytes(0.25, 24 << 30, 3 << 30) == 1.5 * 2**30
    with pytest.raises(InputError, match=r"Raise it above 0\.20"):
        cache_bytes(0.1, 24 << 30, 3 << 30)


@pytest.mark.cluster
def test_it_checks_rays_nodes_and_s3(ray_cluster, monkeypatch):
    with s3_server() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        status, lines = doctor(f"run.dir=s3://{server.bucket}/run")
    assert status == 0
    assert "nodes: 1" in lines["Ray"]
    assert "s3://" in lines["Storage"]


@pytest.mark.vllm
def test_it_starts_vllm_and_measures_its_gap(tmp_path):
    status, lines = doctor("policy=lm", "serving=vllm", f"run.dir={tmp_path}")
    assert status == 0
    assert "vLLM and the learner" in lines["Sampler"]
