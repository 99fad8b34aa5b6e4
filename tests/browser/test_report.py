import pytest

from detente.reports.runs.page import report_files
from detente.store.status import write_status
from tests.reported_runs import MARKUP, make_run
from tests.swept_runs import made_up_run

pytestmark = pytest.mark.browser
CLIPPED = """() => [...document.querySelectorAll("main td, main th, main p, main pre, main code, main img")]
    .filter(one => one.getBoundingClientRect().right > 390).map(one => one.outerHTML.slice(0, 80))"""


def test_nothing_in_a_report_or_a_comparison_is_wider_than_a_phone(phone, tmp_path):
    run = make_run(tmp_path / "run")
    answer = {"reward": 0.1, "texts": [[MARKUP, "x" * 200]] * 2, "orders": [["F STP/SC S A MOS - LVN", -1.5]]}
    group = {"update": 1, "member": "member-0", "power": "RUSSIA", "phase": "S1901M", "answers": [answer] * 2}
    run.write_json("groups/00000001.json", group)
    write_status(run, "failed", ValueError(MARKUP))
    others = [made_up_run(tmp_path / f"other-{seed}", 0.3 + seed / 9, {"run.seed": seed}) for seed in range(2)]
    for name, runs in (("one", [run]), ("many", [run, *others])):
        (page := tmp_path / f"{name}.html").write_bytes(report_files(runs)["report.html"])
        phone.goto(page.as_uri())
        phone.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert phone.evaluate(CLIPPED) == []
        assert MARKUP in phone.get_by_role("alert").inner_text()
        assert "which attacks" in phone.locator(".openings").inner_text()
