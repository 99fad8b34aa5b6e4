import shutil

import pytest

from detente.conf.schema import Config
from detente.store.errors import StoreError
from detente.store.resuming import checkpoint_to_resume, mend_champion
from detente.store.run import RunFolder

CHAMPION, EARLIER = {"update": 2, "member": "a"}, {"update": 1, "member": "a"}
SIGNS = {
    "the log": lambda run: run.append_log("driver.jsonl", b'{"event": "checkpoint"}\n'),
    "an evaluation": lambda run: run.write_json("evals/00000010.json", {}),
    "the metrics": lambda run: run.append_metrics({"update": 101}),
}
DAMAGE = {
    "torn json": lambda run: run.write_bytes("champion.json", b'{"upd'),
    "no such member": lambda run: run.set_champion(CHAMPION | {"member": "b"}),
    "flipped weights": lambda run: run.write_bytes("checkpoints/00000002/members/a/w", b"x"),
    "deleted": lambda run: shutil.rmtree(run.checkpoint_path(2)),
}


@pytest.fixture
def run(tmp_path):
    with RunFolder(tmp_path).open(Config()) as folder:
        yield folder


@pytest.mark.parametrize("sign", SIGNS)
def test_a_run_that_lost_its_checkpoints_is_refused_and_one_that_never_had_any_is_not(run, sign):
    run.append_metrics({"update": 1})
    assert checkpoint_to_resume(run) is None
    SIGNS[sign](run)
    with pytest.raises(StoreError, match="checkpoints are gone"):
        checkpoint_to_resume(run)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("known", [None, EARLIER, {"update": 9, "member": "a"}])
def test_a_damaged_champion_gives_way_with_a_warning(run, caplog, damage, known):
    for update in (1, 2, 3):
        run.write_checkpoint(update, {}, {"members/a/w": bytes([update])})
    run.set_champion(CHAMPION)
    mend_champion(run, known)
    assert (run.champion(), caplog.text) == (CHAMPION, "")
    DAMAGE[damage](run)
    before = run.read_bytes("champion.json")
    mend_champion(run, known)
    assert (run.champion() or {}).get("update") == (1 if known == EARLIER else None)
    assert (run.read_bytes("champion.json.damaged"), len(caplog.records)) == (before, 1)


def test_no_checkpoint_is_pruned_while_it_is_unknown_which_is_the_champions(run):
    for update in (1, 2):
        run.write_checkpoint(update, {}, {})
    DAMAGE["torn json"](run)
    run.prune_checkpoints(1)
    assert run.checkpoint_updates() == [1, 2]
