import json

import pytest
from playwright.sync_api import expect

from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.saved.games import read_games
from tests.browser.steps import at, click, drafted, friend, idle, overflow, start, submit, type_orders
from tests.play_server import play_server

pytestmark = pytest.mark.browser


def test_a_movement_a_retreat_and_a_build_by_clicking(page, url):
    start(page, url, ["GERMANY"], opponent="first")
    expect(page.locator("#note")).to_contain_text("Open seats: Germany")
    board = page.locator("#board").bounding_box()
    with friend(page, url, "GERMANY") as germany:
        assert page.locator("#board").bounding_box() == board  # or a click could land in another province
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
        expect(page.locator("#own-results .order")).to_have_text(
            ["A BUR Hdislodgeddislodged by Germany's A RUH (2 against 1)"]
        )

        click(page, "*A BUR", "PIC")
        expect(drafted(page)).to_have_text(["A BUR R PIC"])
        submit(page, "Winter 1901 builds")
        expect(page.locator("#own-results .changes")).to_have_text("Won Spain")

        click(page, "BRE", "F BRE B", "PAR")
        expect(page.locator("#error")).to_contain_text("only 1")
        submit(page, "Spring 1902 moves")
        assert germany.get()["position"]["units"]["FRANCE"] == ["F BRE", "A GAS", "A PIC", "F SPA/SC"]
    page.get_by_role("tab", name="Last turn").click()
    expect(page.locator("#previous .order", has_text="A BUR H")).to_contain_text("dislodged")
    expect(page.locator("#previous .power h3").first).to_have_text("FRANCE")
    page.get_by_role("button", name="On the map").nth(1).click()
    expect(page.locator('#board [data-unit="*A BUR"]')).to_be_visible()


def test_the_draft_is_never_changed_unasked_or_taken_for_submitted(page, url):
    start(page, url, ["ITALY"], opponent="first")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#draft .order")).to_have_count(3)
    click(page, "PAR", "BUR", "MAR", "PIE", "BRE", "Support", "PAR", "PAR", "PAR")
    expect(page.locator("#error")).to_contain_text("Brest cannot support Paris in place")
    click(page, "Cancel", "BRE", "Support", "MAR", "MAR", "GAS")  # the only move of Marseilles that Brest can support
    expect(drafted(page)).to_have_text(["F BRE S A MAR - GAS", "A MAR - PIE", "A PAR - BUR"])

    expect(drafted(other)).to_have_count(3)
    click(other, "MAR", "GAS")
    expect(drafted(page)).to_have_text(["F BRE S A MAR - GAS", "A MAR - GAS", "A PAR - BUR"])
    page.click("#submit")
    expect(other.locator("#status")).to_have_text("Submitted. Waiting for Italy")
    other.fill("#typed", "par - gas")
    expect(page.locator("#status")).to_have_text("Changes not submitted")
    other.close()
    page.press("#typed", "Enter")
    expect(page.locator("#draft .warning")).to_have_text("Not submitted. The game has A PAR - BUR.")
    expect(page.locator("#submit")).to_have_text("Submit changes")
    with friend(page, url, "ITALY") as italy:
        italy.order()
    expect(page.locator("#note")).to_contain_text("without your later changes")
    expect(page.locator('#board [data-unit="A BUR"]')).to_be_visible()


def test_an_elimination_is_announced_to_its_victim_and_to_the_others(phone, url):
    start(phone, url, ["FRANCE", "ENGLAND"], map="pure", power="GERMANY", opponent="first")
    phone.fill("#typed", "ber h")
    phone.tap("#submit")
    expect(phone.locator("#status")).to_contain_text("Submitted")
    with friend(phone, url, "FRANCE") as france, friend(phone, url, "ENGLAND") as england:
        for french, english in (("A PAR - BER", "A LON S A PAR - BER"), ("A BER H", "A LON S A BER")):
            france.order(french)
            england.order(english)
    expect(phone.locator("#note")).to_have_text("You were eliminated in 1901.")
    phone.evaluate("scrollTo(0, 0)")
    expect(phone.locator("#note")).to_be_in_viewport(ratio=1)
    ticket = {"id": france.id, "power": "FRANCE", "token": france.token}
    phone.evaluate("(seats) => (localStorage['detente:seats'] = seats)", json.dumps({france.id: ticket}))
    phone.reload()
    expect(phone.locator("#note")).to_have_text("Germany was eliminated in 1901.")


def test_a_convoy_by_keys_and_the_downloads(page, url):
    start(page, url, power="ENGLAND", opponent="first")
    type_orders(page, "f lon-nth, LVP - yor; edi holds", "Control+Enter")
    expect(page.locator("#phase")).to_have_text("Fall 1901 moves")
    click(page, "YOR", "NWY", "NTH")
    page.keyboard.press("c")
    click(page, "YOR", "NWY")
    expect(drafted(page)).to_have_text(["F NTH C A YOR - NWY", "A YOR - NWY VIA"])
    with page.expect_download() as download:
        page.click("#download")
    (game,) = read_games(download.value.path())
    assert game.phases[0].orders["ENGLAND"] == ["F EDI H", "F LON - NTH", "A LVP - YOR"]
    idle(page)
    with page.expect_download() as download:
        page.click("#replay")
    assert "A LVP - YOR" in download.value.path().read_text()


def test_a_mistake_keeps_the_other_orders_and_stops_the_turn(page, url):
    start(page, url, opponent="first")
    type_orders(page, "par - bur, mar - mun, bre - mao", "Control+Enter")
    expect(page.locator("#error")).to_contain_text("Nothing was submitted")
    expect(page.locator("#problems")).to_have_text("mar - mun: Marseilles is not adjacent to Munich.")
    expect(drafted(page)).to_have_text(["F BRE - MAO", "A PAR - BUR"])
    page.reload()
    expect(page.locator("#typed")).to_have_value("mar - mun")
    type_orders(page, "France\nMarseilles supports Paris to Gascony\nParis to Burgundi\nmun h\nbre h\nbre - eng")
    expect(page.locator("#problems p")).to_contain_text(
        ["Did you mean Burgundy", "Germany's, not yours", "F BRE H too"]
    )
    expect(page.locator("#draft .warning")).to_have_text(
        "Paris is not ordered to Gascony, so this support does nothing."
    )
    page.click("#undo")
    expect(drafted(page)).to_have_text(["F BRE - MAO", "A PAR - BUR"])
    page.fill("#typed", "mar supports par - bur")
    submit(page, "Fall 1901 moves")
    expect(page.locator("#own-results")).to_have_text("Went as ordered: F BRE - MAO, A MAR S A PAR - BUR, A PAR - BUR")

    type_orders(page, "F MAO - Spain")
    expect(page.locator("#problems")).to_contain_text("Which coast?")
    type_orders(page, "F MAO - Spain (north coast), bur - bel, mar h", "Control+Enter")
    expect(page.locator("#phase")).to_have_text("Winter 1901 builds")
    type_orders(page, "F PAR B")
    expect(page.locator("#problems")).to_contain_text("inland")
    idle(page)
    type_orders(page, "Build A Paris, waive", "Control+Enter")
    expect(page.locator('#board [data-unit="A PAR"]')).to_have_count(1)


def test_one_click_is_one_turn_unordered_units_are_asked_about_and_the_end_offers_a_review(page, url):
    start(page, url, opponent="first", last_year=1901)
    page.fill("#typed", "par - bur")
    page.dblclick("#submit")
    expect(page.locator("#reasons")).to_have_text("Brest and Marseilles have no order, and will hold.")
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_be_hidden()
    idle(page)
    page.fill("#typed", "mar h, bre h")
    box = page.locator("#submit").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(page.locator("#phase")).to_have_text("Fall 1901 moves")
    idle(page)
    page.mouse.down(click_count=2)  # the second half of a double click, after a quick server's answer
    page.mouse.up(click_count=2)
    assert not page.locator("body.busy").count()
    page.click("#submit")
    page.click("#go-on")
    expect(page.locator("#phase")).to_have_text("Game over")
    idle(page)
    page.get_by_role("button", name="Review this game").click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the review").click()
    expect(opened.value.locator("#whose")).to_have_value("FRANCE")
    expect(opened.value.locator("#review .moment").first).to_contain_text("France")  # it took no centre


def test_hints_are_taken_one_at_a_time_and_replace_nothing_unasked(page, url):
    start(page, url, opponent="first")
    click(page, "PAR", "PAR")
    page.click("#hint")
    expect(page.locator(".candidate").nth(1)).to_contain_text("value")
    page.locator(".candidate").nth(1).click()
    brest, marseilles, _ = page.locator("#hints .order code").all_inner_texts()
    page.locator("#hints .order", has_text=brest).get_by_role("button").first.click()
    expect(drafted(page)).to_have_text([brest, "A PAR H"])
    page.get_by_role("button", name="Use").click()
    expect(drafted(page)).to_have_text([brest, marseilles, "A PAR H"])
    page.keyboard.press("Control+z")
    expect(drafted(page)).to_have_text([brest, "A PAR H"])


def test_a_game_survives_a_reload_and_a_restart(page, tmp_path):
    with play_server(tmp_path, "--agent=greedy") as (url, process):
        start(page, url)
        click(page, "PAR", "PIC", "MAR", "MAR", "BRE", "BRE")
        submit(page, "Fall 1901 moves")
        click(page, "MAR", "SPA", "BRE", "BRE", "PIC", "PIC")
        page.reload()
        expect(drafted(page)).to_have_text(["F BRE H", "A MAR - SPA", "A PIC H"])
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
    expect(page.locator("#title")).to_have_text("You play Italy to 1920")
    assert json.loads(page.evaluate("localStorage['detente:seats']")).keys() == {page.url.partition("#")[2]}


@pytest.mark.parametrize("name", MAP_NAMES)
def test_every_province_of_every_map_can_be_clicked(page, url, name):
    start(page, url, map=name, last_year=(last := load_map(name).first_year + 4))
    expect(page.locator("#title")).to_contain_text(f" to {last}")
    assert page.request.get(f"{url}/api/games/{page.url.partition('#')[2]}").json()["max_year"] == 1905
    expect(page.locator("#board [data-label]").nth(int(0.8 * load_map(name).provinces))).to_be_attached()
    page.set_viewport_size({"width": 390, "height": 800})
    shapes = page.locator("#board .map > g:first-child [data-province]")
    game_map = load_map(name)
    assert set(shapes.evaluate_all("all => all.map((one) => one.dataset.province)")) >= set(
        game_map.locations[: game_map.provinces]
    )
    assert overflow(page) == []


def test_the_api_docs_list_every_route(page, url):
    page.goto(f"{url}/docs")
    for path in page.request.get(f"{url}/openapi.json").json()["paths"]:
        expect(page.get_by_text(path, exact=True).first).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert overflow(page) == []


def test_a_click_on_a_unit_counts_though_the_map_is_redrawn_under_it(page, url):
    start(page, url, opponent="first")
    page.mouse.move(*at(page, "PAR"))
    page.mouse.down()
    pressed = page.locator('#board [data-unit="A PAR"]').element_handle()
    page.mouse.wheel(0, -5)
    page.wait_for_function("(unit) => !unit.isConnected", arg=pressed)
    page.mouse.up()
    click(page, "BUR")
    expect(drafted(page)).to_have_text(["A PAR - BUR"])
