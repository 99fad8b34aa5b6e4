import json
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs.saved.games import read_games
from tests.reported_runs import MARKUP, make_run

pytestmark = pytest.mark.browser
SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="The shared games are not beside the checkout.")


def open_page(page, tmp_path, *command):
    result = CliRunner().invoke(app, [*map(str, command), "-o", str(tmp_path / "page.html")], catch_exceptions=False)
    assert result.exit_code == 0
    page.goto((tmp_path / "page.html").as_uri())


def phase(name, units, orders, **more):
    centres = {"FRANCE": ["PAR", "MAR"], "GERMANY": ["MUN"]}
    return {"name": name, "state": {"units": units, "centers": centres}, "orders": orders, **more}


def test_stepping_through_a_replay(page, tmp_path):
    said = [{"sender": "GERMANY", "recipient": "FRANCE", "message": text} for text in ("I will order A RUH H.", MARKUP)]
    attack = {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A RUH - BUR", "A MUN S A RUH - BUR"]}
    chances = {"FRANCE": {"A BUR - MUN": 0.25}}
    phases = [
        phase(
            "S1901M", {"FRANCE": ["A BUR"], "GERMANY": ["A RUH", "A MUN"]}, attack, messages=said, probabilities=chances
        ),
        phase("S1901R", {"FRANCE": ["*A BUR"], "GERMANY": ["A BUR", "A MUN"]}, {"FRANCE": ["A BUR R PAR"]}),
        phase("F1901M", {"FRANCE": ["A PAR"], "GERMANY": ["A BUR", "A MUN"]}, {}),
    ]
    (file := tmp_path / "<i>game.json").write_text(json.dumps({"phases": phases}))
    open_page(page, tmp_path, "replay", file)
    expect(page.locator("#title")).to_have_text("<i>game")
    expect(page.locator('.failed[data-order="A BUR - MUN"]').first).to_be_visible()
    expect(page.locator(".order", has_text="A BUR - MUN")).to_have_text("A BUR - MUNbouncedislodged25%")
    page.click("#press-tab")
    expect(page.locator(".message.broken p")).to_have_text("I will order A RUH H.")
    expect(page.locator(".message:not(.broken) p")).to_have_text(MARKUP)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#phase")).to_have_text("Spring 1901 retreats")
    expect(page.locator('[data-unit="*A BUR"]')).to_be_visible()
    page.locator("#slider").fill("2")
    expect(page.locator('[data-unit="A PAR"]')).to_be_visible()
    page.keyboard.press("Home")
    expect(page.locator("#count")).to_have_text("1 / 3")
    page.click("#play")
    expect(page.locator("#count")).to_have_text("3 / 3", timeout=60_000)


@needs_shared
def test_the_shared_markup_is_plain_text(page, tmp_path):
    (game,) = read_games(SHARED / "cases" / "promises.json")
    open_page(page, tmp_path, "replay", SHARED / "cases" / "promises.json")
    assert page.locator(".message p").all_text_contents() == [message.text for message in game.phases[0].messages]
    assert (page.locator(".message p *").count(), page.locator(".message.broken").count()) == (0, 1)


@needs_shared
def test_every_phase_of_the_shared_games_is_drawn(page, tmp_path):
    files = [*SHARED.glob("games/*/*.json*"), *SHARED.glob("cases/*.json")]
    assert files
    step = """() => {
        const counts = [];
        for (let index = 0; index <= slider.max; index++, forward.click()) {
            counts.push(document.querySelectorAll("[data-unit]").length);
        }
        return counts;
    }"""
    for file in files:
        open_page(page, tmp_path, "replay", file)
        assert page.evaluate(step) == [
            sum(map(len, one.state["units"].values())) for one in next(read_games(file)).phases
        ]


def test_a_report_shows_its_charts_and_links_to_replays(page, tmp_path):
    runs = [make_run(tmp_path / name, f"run.seed={seed}").path for seed, name in enumerate(["one", "<b>$two$ #2"])]
    open_page(page, tmp_path, "report", *runs)
    assert all(page.locator("figure img").evaluate_all("all => all.map((one) => one.naturalWidth > 0)") or [False])
    expect(page.get_by_text(MARKUP)).to_have_count(2)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#replays a").last.click()
    expect(page.locator("#title")).to_contain_text("<b>$two$ #2")
    expect(page.locator(".chance").first).to_be_visible()
