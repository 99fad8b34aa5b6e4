"""Both sides of the comparison, on a tiny model."""

import pytest

from detente.benchmarks.grpo import GROUP_SIZE, Work, _ours, train_with_trl
from detente.conf.policies import LmConfig
from detente.policies.lm.encoder import Encoder
from tests.tiny_model import build_tiny_model


@pytest.mark.cluster
def test_both_sides_get_the_same_prompts_and_complete_the_same_number_of_samples(tmp_path, monkeypatch):
    from trl import GRPOTrainer

    policy = LmConfig(model=build_tiny_model(tmp_path), prompt="board", lora_layers=1)
    work, seen, passes = Work(policy, groups=2, steps=1), [], []
    monkeypatch.setattr("detente.policies.lm.hub.free_bytes", lambda _: 0)
    compute_loss = GRPOTrainer.compute_loss

    def spy(trainer, model, inputs, *arguments, **keywords):
        rows = zip(inputs["prompt_ids"], inputs["prompt_mask"], strict=True)
        seen.extend(tuple(ids[mask > 0].tolist()) for ids, mask in rows)
        blocks = {name.split(".")[4] for name, weight in model.named_parameters() if weight.requires_grad}
        passes.append((len(inputs["prompt_ids"]), blocks))
        return compute_loss(trainer, model, inputs, *arguments, **keywords)

    monkeypatch.setattr(GRPOTrainer, "compute_loss", spy)
    prompts = [[task.prompt for task in Encoder(work.policy).tasks(work.turns(step))] for step in range(2)]
    (ours,) = _ours(work)
    (peer,) = train_with_trl(work, [step[::GROUP_SIZE] for step in prompts], completion_tokens=5)

    assert sorted(seen[-16:]) == sorted(prompts[1])
    assert passes == [(GROUP_SIZE, {"1"})] * 4  # with little memory, one group at a time
    assert len({*prompts[0], *prompts[1]}) == 4
    assert (work.turns(1).views["year"] == 1905).all()
    assert peer.completion_tokens == 16 * 5
    assert ours.completion_tokens > 4 * len(work.turns(1).province)
