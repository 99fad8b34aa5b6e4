import json
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.saved.games import read_games
from tests.play_server import Seat, play_server

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)
MARKUP = '<img src=x onerror="alert(1)"></script><b>bold</b>'


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with play_server(tmp_path_factory.mktemp("games"), "--agent=pretrained") as (url, _):
        yield url


def start(page, url, friends=(), fog=False, rounds=0, **choices):
    page.goto(url)
    expect(page.locator("#preview .map")).to_be_visible()
    for field, value in choices.items():
        page.select_option(f"#{field}", value)
    page.set_checked("#fog", fog)
    page.fill("#press-rounds", str(rounds))
    page.click("summary")
    for power in friends:
        page.select_option(f"[name={power}]", "human")
    page.click("#start")
    expect(page.locator("#table")).to_be_visible()


@contextmanager
def friend(page, url, power):
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        yield Seat(client, client.post(f"/api/games/{page.url.partition('#')[2]}/join", json={"power": power}).json())


def click(page, *steps):
    """A province where its unit would stand, as a person aims; or a dislodged unit; or a button under the map."""
    for step in steps:
        if step.startswith("*"):
            page.click(f'#board [data-unit="{step}"]')
        elif len(step) == 3:
            places = page.request.get(f"{page.url.partition('#')[0]}api/maps/standard").json()["places"]
            on_screen = "(map, [x, y]) => new DOMPoint(x, y).matrixTransform(map.getScreenCTM()).toJSON()"
            point = page.locator("#board .map").evaluate(on_screen, places[step])
            page.mouse.click(point["x"], point["y"])
        else:
            page.locator("#actions").get_by_role("button", name=step, exact=True).click()


def drafted(page):
    return page.locator("#draft .order:not(.unset) .pick code")


def submit(page, then):
    expect(page.locator("body.busy")).to_have_count(0)
    page.click("#submit")
    expect(page.locator("#phase")).to_have_text(then)


def test_a_movement_a_retreat_and_a_build_by_clicking(page, url):
    start(page, url, ["GERMANY"], opponent="first")
    with friend(page, url, "GERMANY") as germany:
        germany.order("A MUN - RUH", "A BER - MUN")
        click(page, "PAR")
        targets = page.locator("#board .target").evaluate_all("all => all.map((one) => one.dataset.province)")
        assert set(targets) == {"BRE", "BUR", "GAS", "PIC"}
        click(page, "MUN")
        expect(drafted(page)).to_have_count(0)
        click(page, "PAR", "BUR", "MAR", "Support", "PAR", "BUR", "BRE", "MAO")
        expect(drafted(page)).to_have_text(["F BRE - MAO", "A MAR S A PAR - BUR", "A PAR - BUR"])
        submit(page, "Fall 1901 moves")

        germany.order("A RUH - BUR", "A MUN S A RUH - BUR")
        click(page, "MAO", "SPA", "F MAO - SPA/SC", "BUR", "BUR", "MAR", "GAS")
        expect(drafted(page)).to_have_text(["A BUR H", "F MAO - SPA/SC", "A MAR - GAS"])
        submit(page, "Fall 1901 retreats")

        click(page, "*A BUR", "PIC")
        expect(drafted(page)).to_have_text(["A BUR R PIC"])
        submit(page, "Winter 1901 builds")

        click(page, "BRE", "F BRE B", "PAR")
        expect(page.locator("#error")).to_contain_text("only 1")
        submit(page, "Spring 1902 moves")
        assert germany.get()["position"]["units"]["FRANCE"] == ["F BRE", "A GAS", "A PIC", "F SPA/SC"]
    page.get_by_role("tab", name="Last turn").click()
    expect(page.locator("#previous .order", has_text="A BUR H")).to_contain_text("dislodged")


def test_typing_a_convoy_a_hint_and_the_download(page, url):
    start(page, url, power="ENGLAND", opponent="first")
    page.fill("#typed", "lon - par")
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("not one of your legal orders")
    page.fill("#typed", "f lon-nth, LVP - yor")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#phase")).to_have_text("Fall 1901 moves")
    click(page, "YOR", "NWY", "NTH")
    page.keyboard.press("c")
    click(page, "YOR", "NWY")
    expect(drafted(page)).to_have_text(["F NTH C A YOR - NWY", "A YOR - NWY VIA"])
    page.click("#hint")
    expect(page.locator("#draft .chance")).to_have_count(3)
    suggested = page.locator("#draft .order:has(.chance) code").all_inner_texts()
    page.get_by_role("button", name="Use").click()
    expect(drafted(page)).to_have_text(suggested)
    with page.expect_download() as download:
        page.click("#download")
    (game,) = read_games(download.value.path())
    assert game.phases[0].orders["ENGLAND"] == ["F LON - NTH", "A LVP - YOR"]


def test_press_under_fog_stays_text(page, url):
    start(page, url, ["ITALY"], fog=True, rounds=2, opponent="negotiator")
    expect(page.locator('#board [data-unit="A CON"]')).to_have_count(0)
    expect(page.locator('#board .fogged[data-province="SMY"]')).not_to_have_count(0)
    with friend(page, url, "ITALY") as italy:
        page.select_option("#recipient", "TURKEY")
        expect(page.locator('#sentences [value="I propose peace."]')).to_have_count(1)
        page.fill("#text", "I propose peace.")
        page.click("#send")
        expect(page.locator("#status")).to_have_text("Waiting for Italy")
        italy.say(("FRANCE", MARKUP))
        expect(page.locator("#messages .message", has_text="Italy").locator("p")).to_have_text(MARKUP)
        page.get_by_role("button", name="Pass (2/2)").click()
        italy.say()
        expect(page.locator("#messages")).to_contain_text("I accept peace.")


def test_a_game_survives_a_reload_and_a_restart(page, tmp_path):
    with play_server(tmp_path, "--agent=greedy") as (url, process):
        start(page, url)
        click(page, "PAR", "PIC")
        submit(page, "Fall 1901 moves")
        click(page, "MAR", "SPA")
        page.reload()
        expect(drafted(page)).to_have_text(["A MAR - SPA"])
        process.kill()
    page.click("#submit")
    expect(page.locator("#error")).to_contain_text("does not answer")
    with play_server(tmp_path, "--agent=greedy", port=url.rpartition(":")[2]):
        page.click("#submit")
        expect(page.locator('#board [data-unit="A SPA"]')).to_have_count(1)
        page.click("#home")
        expect(page.locator("#my-games")).to_contain_text("France, Standard")


def test_a_friend_joins_by_the_address(page, url):
    start(page, url, ["ITALY"])
    page.evaluate("localStorage.clear()")
    page.reload()
    page.get_by_role("button", name="Play Italy").click()
    expect(page.locator("#title")).to_have_text("You play Italy")
    assert json.loads(page.evaluate("localStorage['detente:seats']")).keys() == {page.url.partition("#")[2]}


@pytest.mark.parametrize("name", MAP_NAMES)
def test_every_province_of_every_map_can_be_clicked(page, url, name):
    start(page, url, map=name)
    page.set_viewport_size({"width": 390, "height": 800})
    shapes = page.locator("#board .map > g:first-child [data-province]")
    game_map = load_map(name)
    assert set(shapes.evaluate_all("all => all.map((one) => one.dataset.province)")) >= set(
        game_map.locations[: game_map.provinces]
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_api_docs_list_every_route(page, url):
    page.goto(f"{url}/docs")
    for path in page.request.get(f"{url}/openapi.json").json()["paths"]:
        expect(page.get_by_text(path, exact=True).first).to_be_visible()
