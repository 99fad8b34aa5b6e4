"""What a person does on the pages."""

from contextlib import contextmanager

import httpx
from playwright.sync_api import expect

from detente.reports.pages.drawing import drawing
from tests.play_server import Seat


def start(page, url, friends=(), fog=False, rounds=0, seats=None, last_year=None, **choices):
    page.goto(url)
    expect(page.locator("#preview .map")).to_be_visible()
    for field, value in choices.items():
        page.select_option(f"#{field}", value)
    if last_year:
        page.fill("#max-year", str(last_year))
    page.set_checked("#fog", fog)
    page.fill("#press-rounds", str(rounds))
    page.click("#new-game summary")
    for power, player in (dict.fromkeys(friends, "human") | (seats or {})).items():
        page.select_option(f"[name={power}]", player)
    assert overflow(page) == []
    page.click("#start")
    expect(page.locator("#board .map")).to_be_visible()


def overflow(page):
    """The elements that stick out of the window, or that hide part of what they hold at the side."""
    return page.evaluate(
        """(width) => [...document.querySelectorAll("body *:not(svg, svg *, select, option, h1)")]
            .filter((one) => one.getBoundingClientRect().right > width + 1
                || (one.scrollWidth > one.clientWidth + 1 && getComputedStyle(one).overflowX !== "visible"))
            .map((one) => one.outerHTML.slice(0, 80))""",
        page.viewport_size["width"],
    )


@contextmanager
def friend(page, url, power):
    """Another human takes a seat. The block starts once the page has seen that."""
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        ticket = client.post(f"/api/games/{page.url.partition('#')[2]}/join", json={"power": power}).json()
        expect(page.locator("#note")).not_to_contain_text(power.title())
        yield Seat(client, ticket)


def at(page, place):
    """The point on the screen where a unit would stand in this place, as a person aims."""
    on_screen = "(map, [x, y]) => new DOMPoint(x, y).matrixTransform(map.getScreenCTM()).toJSON()"
    point = page.locator("#board .map").evaluate(on_screen, list(drawing("standard").places[place]))
    return point["x"], point["y"]


def click(page, *steps):
    """A province, a dislodged unit, or a button under the map."""
    for step in steps:
        if step.startswith("*"):
            page.click(f'#board [data-unit="{step}"]')
        elif len(step) == 3:
            page.mouse.click(*at(page, step))
        else:
            page.locator("#actions").get_by_role("button", name=step, exact=True).click()


def pinch(page, middle, first, last):
    """Two fingers move from `first` to `last` pixels on either side of a point."""
    session, (x, y) = page.context.new_cdp_session(page), middle
    for kind, reach in (("touchStart", first), ("touchMove", (first + last) / 2), ("touchMove", last), ("touchEnd", 0)):
        fingers = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})


def view_box(page):
    return [float(one) for one in page.locator("#board .map").get_attribute("viewBox").split()]


def drafted(page):
    return page.locator("#draft .order:not(.unset) .pick code")


def talk_to(page, power):
    page.click(f'#threads [value="{power}"]')


def type_orders(page, text, key="Enter"):
    """Several lines are pasted, and one is typed key by key."""
    page.fill("#typed", "")
    (page.keyboard.insert_text if "\n" in text else page.keyboard.type)(text)
    page.keyboard.press(key)


def idle(page):
    expect(page.locator("body.busy")).to_have_count(0)


def submit(page, then):
    idle(page)
    page.click("#submit")
    expect(page.locator("#phase")).to_have_text(then)
    idle(page)
