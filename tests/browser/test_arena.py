import pytest
from playwright.sync_api import expect

from tests.small_arenas import MARKUP, arena_in

NAME = "<b>bold</b>&power=ITALY"
pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def arena(tmp_path_factory):
    """A copy of the page, with no other file beside it."""
    with arena_in(tmp_path_factory.mktemp("arena")) as site:
        site.run({NAME: site.model(history=1), "negotiator": "negotiator"}, press_rounds=1)
    return (site.folder / "index.html").rename(tmp_path_factory.mktemp("alone") / "index.html").as_uri()


@pytest.mark.parametrize("device", ["page", "phone"])
def test_a_row_leads_to_each_turns_prompt_reasoning_and_reply_as_text(arena, device, request):
    page = request.getfixturevalue(device)

    def fits():
        return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    page.goto(arena)
    expect(page.locator("#chart circle")).to_have_count(2)
    expect(page.locator("#differences tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_text("leaderboard.csv").click()
    assert NAME in download.value.path().read_text()
    assert fits()

    page.locator("#leaderboard").get_by_text(NAME).click()
    expect(page.locator("#player tbody tr")).to_have_count(7)
    assert fits()
    page.get_by_text("as France").click()
    expect(page.locator("#board [data-unit]")).to_have_count(22)
    page.get_by_label("Next phase").click()
    expect(page.locator("#phase")).not_to_have_value("S1901M")
    page.locator("#phase").select_option("F1901M")
    talk, orders = (page.locator(".exchange").nth(place) for place in (0, 1))
    expect(talk).to_contain_text("To All: I will order")
    orders.get_by_text("Prompt", exact=True).click()
    for text in ("Fall 1901 moves.\nUnowned", f"Thinking of {MARKUP}", "</orders>"):
        expect(orders.locator("pre", has_text=text).last).to_be_visible()
    assert (page.locator("img").count(), fits()) == (0, True)

    page.reload()
    expect(page.locator("#power")).to_have_value("FRANCE")
    page.go_back()
    expect(page.locator("#player h2")).to_have_text(NAME)
