import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs.saved.games import read_games
from tests.browser.steps import at, overflow, pinch, view_box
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
    phases[-1]["state"]["centers"]["GERMANY"] += ["BEL", "HOL"]  # which change hands only after the retreats
    (file := tmp_path / "<i>game.json").write_text(json.dumps({"phases": phases}))
    open_page(page, tmp_path, "replay", file)
    expect(page.locator("#title")).to_have_text("<i>game")
    expect(page.locator('.failed[data-order="A BUR - MUN"]').first).to_be_visible()
    expect(page.locator(".order", has_text="A BUR - MUN")).to_have_text(
        "A BUR - MUNbouncedislodged25%bounced with Germany's A MUN (1 against 1); "
        "dislodged by Germany's A RUH (2 against 1)"
    )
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
    expect(page.locator("#count")).to_have_text("3 / 3")
    page.get_by_role("tab", name="Moments").click()
    page.locator(".moment", has_text="Germany took the lead").click()
    expect(page.locator("#phase")).to_have_text("Spring 1901 moves")


def broken_peace(tmp_path):
    chatter = [("ITALY", "FRANCE", f"Line {number}~N~of many") for number in range(40)]
    said = [("GERMANY", "FRANCE", "I propose peace."), ("FRANCE", "GERMANY", "I accept."), *chatter]
    messages = [
        {"sender": sender, "recipient": recipient, "message": text, "round": min(number, 2)}
        for number, (sender, recipient, text) in enumerate(said)
    ]
    units, stab = {"FRANCE": ["A BUR"], "GERMANY": ["A MUN"]}, {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A MUN - RUH"]}
    after = {"units": {"FRANCE": ["A MUN"], "GERMANY": ["A RUH"]}, "centers": {"FRANCE": ["PAR", "MAR", "MUN"]}}
    phases = [
        phase("S1901M", units, {"FRANCE": ["A BUR H"]}),
        phase("F1901M", units, stab, messages=messages),
        {"name": "COMPLETED", "state": after},
    ]
    (file := tmp_path / "game.json").write_text(json.dumps({"phases": phases}))
    return file


def test_the_address_follows_the_replay_and_the_replay_the_address(page, tmp_path):
    open_page(page, tmp_path, "replay", broken_peace(tmp_path))
    base = page.url
    page.click("#chart .betrayal")
    expect(page).to_have_url(f"{base}#F1901M")
    expect(page.locator("#orders .note")).to_contain_text("France betrayed Germany with A BUR - MUN.")
    expect(page.locator("#orders .changes")).to_have_text(["Won Munich", "Lost Munich"])
    expect(page.locator("#chart .turning")).to_have_count(1)
    page.click("#press-tab")
    page.select_option("#whose", "GERMANY")
    expect(page).to_have_url(link := f"{base}#F1901M&power=GERMANY&tab=press")
    page.keyboard.press("End")
    expect(page).to_have_url(re.compile("#COMPLETED"))
    page.go_back()
    expect(page.locator("#phase")).to_have_text("Fall 1901 moves")
    page.goto(f"{base}#f1999m")
    expect(page.locator("#note")).to_have_text("This game has no phase F1999M.")
    page.goto(link)
    page.reload()
    expect(page.locator(".deal")).to_have_text(
        ["Germany offered France peacebroken by FranceWith A BUR - MUN. For one turn."]
    )
    expect(page.locator(".message .cause")).to_have_text(["Understood as: I accept peace."])


def test_keys_and_scrolling_survive_a_change_of_phase_or_filter(page, tmp_path):
    open_page(page, tmp_path, "replay", broken_peace(tmp_path))
    page.click("#press-tab")
    page.click("#forward")
    assert page.locator(".message p").last.text_content() == "Line 39\nof many"
    scroll = "(pane) => { pane.scrollTop = 700; return new Promise(requestAnimationFrame); }"
    page.locator("#press").evaluate(scroll)
    page.keyboard.press("Enter")
    expect(page.locator("#phase")).to_have_text("Game over")
    page.focus("#whose")
    page.keyboard.press("f")
    expect(page.locator("#whose")).to_have_value("FRANCE")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#phase")).to_have_text("Fall 1901 moves")
    expect(page.locator("#press")).to_have_js_property("scrollTop", 700)


def test_a_replay_charts_values_and_marks_the_costliest_turns(page, tmp_path):
    open_page(page, tmp_path, "replay", broken_peace(tmp_path), "--agent", "pretrained")
    page.get_by_role("button", name="Value").click()
    page.keyboard.press("End")
    expect(page.locator("#standings .row").first).to_have_text("France100%")
    expect(page.locator("#chart .costly").first).to_be_visible()
    page.get_by_role("tab", name="Moments").click()
    page.locator(".moment", has_text=re.compile("Germany's value fell from .* to 0%")).click()
    expect(page.locator("#phase")).to_have_text("Fall 1901 moves")


def test_a_review_opens_on_a_planted_blunder_and_draws_the_better_orders(phone, tmp_path):
    blunder = {"FRANCE": ["A SPA - GAS", "F POR - MAO", "A BEL - PIC"], "GERMANY": ["A HOL H", "F DEN H"]}
    spring = {"FRANCE": ["A MAR - SPA", "F MAO - POR", "A BUR - BEL"], "GERMANY": ["A KIE - HOL", "F HEL - DEN"]}
    phases = [
        phase(name, {power: [one[:5] for one in own] for power, own in orders.items()}, orders)
        for name, orders in (("S1901M", spring), ("F1901M", blunder))
    ]
    (file := tmp_path / "game.json").write_text(json.dumps({"phases": phases}))
    open_page(phone, tmp_path, "replay", file, "--review", "pretrained")
    expect(phone.locator("#review .moment").first).to_contain_text("France, Fall 1901 moves")
    expect(phone.locator("#phase")).to_have_text("Fall 1901 moves")
    expect(phone.locator("#chart polyline")).to_have_count(7)
    played, better = phone.locator("#review tbody tr").first.locator("code").all_inner_texts()
    assert played in blunder["FRANCE"]
    expect(phone.locator(f'.faint[data-order="{played}"]').first).to_be_attached()
    expect(phone.locator(f':not(.faint)[data-order="{better}"]').first).to_be_attached()
    assert overflow(phone) == []
    phone.get_by_role("button", name="As played").tap()
    expect(phone.locator(f'[data-order="{better}"]')).to_have_count(0)


def test_the_map_is_zoomed_and_panned_by_wheel_drag_and_keys(page, tmp_path):
    open_page(page, tmp_path, "replay", broken_peace(tmp_path))
    whole, munich = view_box(page), at(page, "MUN")
    page.mouse.move(*munich)
    expect(page.locator(".details")).to_contain_text("Munich (MUN), Germany's supply centre")
    page.mouse.wheel(0, -800)
    expect(page.locator('[data-label="RUH"]')).to_have_text("RUHRuhr")
    assert at(page, "MUN") == pytest.approx(munich, abs=4)
    page.mouse.down()
    page.mouse.move(munich[0] + 60, munich[1] - 40, steps=3)
    page.mouse.up()
    page.keyboard.press("Shift+ArrowRight")
    assert at(page, "MUN") == pytest.approx((munich[0] - 20, munich[1] - 40), abs=4)
    page.keyboard.press("0")
    assert view_box(page) == pytest.approx(whole)
    expect(page.locator('[data-label="SPA/NC"]')).to_have_text("nc")


def test_the_map_is_pinched_and_tapped_on_a_phone(phone, tmp_path):
    open_page(phone, tmp_path, "replay", broken_peace(tmp_path))
    whole = view_box(phone)
    assert whole == pytest.approx([0, 0, 1835, 1360], abs=12)
    phone.evaluate("document.getElementById('forward').click()")
    phone.tap("#press-tab")
    assert phone.locator("#press").evaluate("(pane) => pane.scrollHeight === pane.clientHeight")
    assert overflow(phone) == []
    phone.evaluate("document.getElementById('back').click(), scrollTo(0, 0)")
    phone.evaluate("addEventListener('touchmove', (event) => (window.canFling = !event.defaultPrevented))")
    pinch(phone, at(phone, "MUN"), 20, 100)
    expect(phone.locator('[data-label="MUN"]')).to_contain_text("Munich")
    assert view_box(phone)[2] == pytest.approx(whole[2] / 5, rel=0.05)
    assert phone.evaluate("window.canFling") is False  # or Chromium might swallow the tap on a button
    phone.touchscreen.tap(*at(phone, "MUN"))
    expect(phone.locator(".details p")).to_have_text(
        ["Munich (MUN), Germany's supply centre", "Germany's army", "A MUN H"]
    )
    phone.get_by_role("button", name="Key").tap()
    expect(phone.locator(".key")).to_contain_text("Dislodged")
    assert overflow(phone) == []


# It counts each way in which a map can mislead.
MISPLACED = """async () => {
    await new Promise(requestAnimationFrame);
    const boxes = (selector) => [...document.querySelectorAll(selector)].map((one) => {
        const { x, y, width, height } = one.getBoundingClientRect();
        return { x: x + width / 2, y: y + height / 2, width, height, order: one.closest("[data-order]")?.dataset.order,
                 unit: one.closest("[data-unit]")?.dataset.unit };
    });
    const units = boxes("[data-unit] .token"), radius = units[0].width / 2;
    const gap = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
    const nearest = (mark) => units.toSorted((one, other) => gap(one, mark) - gap(other, mark))[0];
    const isOwn = (mark) => mark.order.startsWith(nearest(mark).unit.replace("*", ""));
    const touched = (mark) => units.filter((unit) => gap(unit, mark) < 1.7 * radius);
    const covers = (label, unit) => Math.abs(label.x - unit.x) < label.width / 2 + 0.6 * radius
        && Math.abs(label.y - unit.y) < label.height / 2 + 0.6 * radius;
    return {
        "arrowheads on a unit": boxes(".map .head").filter((head) => gap(head, nearest(head)) < radius).length,
        "failures on another unit": boxes(".map .badge").filter((badge) => !isOwn(badge)).length,
        "crosses on another unit": boxes(".map .cross").filter((cross) => touched(cross).length > 1).length,
        "names under a unit": boxes("[data-label]").filter((label) => units.some((unit) => covers(label, unit))).length,
        "tiny names": boxes("[data-label]").filter((label) => label.height < 9).length,
    };
}"""


@needs_shared
def test_no_mark_hides_another_in_a_crowded_game(page, tmp_path):
    open_page(page, tmp_path, "replay", SHARED / "games" / "webdiplomacy" / "game_445034_RUSSIA_AFGIT.json")
    for name in ("S1904M", "F1906M", "F1906R"):
        page.goto(f"{page.url.partition('#')[0]}#{name}")
        expect(page.locator("#phase")).to_contain_text(f"{name[1:5]} {'moves' if name[-1] == 'M' else 'retreats'}")
        assert {what: count for what, count in page.evaluate(MISPLACED).items() if count} == {}, name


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
