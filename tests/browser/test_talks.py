"""Negotiating on the play page."""

import re

import pytest
from playwright.sync_api import expect

from detente.reports.pages.drawing import drawing
from tests.browser.steps import at, drafted, friend, idle, overflow, start, submit, talk_to, type_orders

pytestmark = pytest.mark.browser
MARKUP = '<img src=x onerror="alert(1)"></script><b>bold</b>'


def test_a_deal_with_an_api_model_is_offered_accepted_and_broken_on_a_phone(phone, url):
    start(phone, url, rounds=2, opponent="first", seats={"GERMANY": "model"})
    left, right = at(phone, "BRE")[0], at(phone, "MAR")[0]
    assert 0 < left < right - 80 < 310  # the map opens on France
    for place in ("PAR", "PIC", "MAR", "SPA", "BRE", "GAS"):
        phone.touchscreen.tap(*at(phone, place))
    phone.tap("#send")
    expect(phone.locator("#threads [value=GERMANY]")).to_have_text("Germany11 to answer")
    talk_to(phone, "GERMANY")
    assert phone.locator("#messages").bounding_box()["height"] > 400
    expect(phone.locator("#send")).to_be_in_viewport(ratio=1)
    assert overflow(phone) == []
    offer = phone.locator("#messages .deal").first
    expect(offer).to_contain_text("Germany offered France peaceopenFor one turn.")
    offer.get_by_role("button", name="Refuse").tap()
    offer.get_by_role("button", name="Accept").tap()
    expect(phone.locator("#messages .unsent p")).to_have_text(["I accept peace."])
    phone.tap("#send")
    expect(offer.locator(".tag")).to_have_text("agreed")
    phone.tap("#to-orders")
    expect(drafted(phone)).to_have_text(["F BRE - GAS", "A MAR - SPA", "A PAR - PIC"])
    submit(phone, "Fall 1901 moves")
    talk_to(phone, "GERMANY")
    expect(offer.locator(".tag")).to_have_text("kept")

    phone.tap("#send")
    phone.get_by_role("button", name="Accept").tap()
    phone.get_by_role("tab", name="Your orders").tap()
    phone.fill("#typed", "pic h, spa h, gas h")
    phone.tap("#submit")
    expect(phone.locator("#reasons")).to_contain_text("1 unsent message will go out first")
    phone.tap("#go-on")
    expect(phone.locator("#own-results .deal")).to_contain_text("broken by GermanyWith A BUR - PAR.")
    expect(phone.locator("#own-results .changes")).to_have_text("Won SpainLost Paris")


def test_plain_words_are_understood_and_the_conversation_is_kept_by_power(page, url):
    start(page, url, ["ITALY"], rounds=2, opponent="first")
    with friend(page, url, "ITALY") as italy:
        talk_to(page, "TURKEY")
        expect(page.locator("#no-answer")).to_have_text("Turkey is played by first, which never answers.")
        page.fill("#text", "Nice weather.")
        expect(page.locator("#reading")).to_contain_text("no offer, answer or promise")
        talk_to(page, "ITALY")
        expect(page.locator("#text")).to_have_value("")
        page.fill("#text", "Could you support Marseilles to Piedmont?")
        page.reload()
        talk_to(page, "ITALY")
        expect(page.locator("#reading")).to_have_text("Understood as: Could you order A VEN S A MAR - PIE?")
        page.locator("#confirming").get_by_role("button", name="Confirm").click()
        expect(page.locator("#messages .unsent")).to_contain_text("You stand by this reading.")
        page.fill("#text", "I'm taking Spain.")
        expect(page.locator("#confirming")).to_contain_text("only talk unless you confirm")
        page.press("#text", "Enter")
        page.press("#text", "Control+Enter")
        expect(page.locator("#reasons")).to_have_text("You were still writing to Turkey: “Nice weather.”")
        page.click("#go-on")
        expect(page.locator("#reasons")).to_contain_text("to Italy, as: I will order A MAR - SPA.")
        page.get_by_role("button", name="Send as talk").click()
        expect(page.locator("#status")).to_have_text("Waiting for Italy")
        italy.say(("FRANCE", "I propose an alliance."))
        expect(page.locator("#round")).to_contain_text("no reply can come")
        page.select_option("#phrase", "Promise an order")
        page.select_option("#subject", "A MAR")
        page.select_option("#detail", "A MAR - PIE")
        page.click("#add")
        page.fill("#text", "I will not order A PAR - BUR.")
        page.click("#add")
        page.focus("#text")
        page.keyboard.insert_text("x" * 1001)
        page.click("#send")
        expect(page.locator("#error")).to_contain_text("1001 characters, and the limit is 1000")
        expect(page.locator("#text")).to_have_value("x" * 1001)
        page.fill("#text", "I accept.")
        idle(page)
        page.dblclick("#send")
        page.get_by_role("button", name="Confirm and send").click()
        italy.say(("FRANCE", "Yes.", None, ["I will order A VEN S A MAR - PIE."]))
        page.click("#to-orders")
        type_orders(page, "par - bur")
        expect(page.locator("#pledges .warning")).to_have_text(
            [
                "You promised Italy A MAR - PIE, and have not ordered it.",
                "You promised Italy not to order A PAR - BUR, and have ordered it.",
            ]
        )
        italy.order()
        page.fill("#typed", "mar - pie, par h, bre h")
        submit(page, "Fall 1901 moves")
        italy.order()
        page.get_by_role("tab", name="Your orders").click()
        type_orders(page, "pie - ven")
        expect(page.locator("#pledges .warning")).to_contain_text("an alliance with Italy, and A PIE - VEN may break")
        page.fill("#typed", "pie h, par h, bre h")
        submit(page, "Spring 1902 moves")
    page.reload()
    expect(page.locator("#deals .deal")).to_have_text(["Italy offered France an allianceagreedUntil broken or ended."])
    talk_to(page, "TURKEY")
    expect(page.locator("#messages .message p")).to_have_text(["Nice weather."])
    talk_to(page, "ITALY")
    expect(page.locator("#messages .deal .tag")).to_have_text(
        ["kept", "broken by Italy", "kept", "kept", "kept", "agreed"]
    )
    expect(page.locator("#messages .deal").nth(3)).to_contain_text("France promised Italy not to order A PAR - BUR")
    expect(page.locator("#partner")).to_contain_text("broke 1 deal")


def test_press_under_fog_stays_text(page, url):
    start(page, url, ["ITALY"], fog=True, rounds=2, opponent="negotiator")
    expect(page.locator('#board [data-unit="A CON"]')).to_have_count(0)
    expect(page.locator('#board .nopower[data-province="SMY"]')).to_have_css("fill", re.compile("#fog-land"))
    expect(page.locator('#board .water[data-province="BLA"]')).to_have_css("fill", re.compile("#fog-sea"))
    red, green, blue = bytes.fromhex(drawing("standard").colours["GERMANY"][1:])
    assert max(red, green, blue) - min(red, green, blue) > 60  # it is no grey
    with friend(page, url, "ITALY") as italy:
        talk_to(page, "TURKEY")
        page.select_option("#phrase", "Propose peace")
        page.click("#send")
        expect(page.locator("#status")).to_have_text("Waiting for Italy")
        italy.say(("FRANCE", MARKUP))
        talk_to(page, "ITALY")
        expect(page.locator("#messages .message", has_text="Italy").locator("p")).to_have_text(MARKUP)
        idle(page)
        page.get_by_role("button", name="Pass").click()
        italy.say()
        talk_to(page, "TURKEY")
        expect(page.locator("#messages")).to_contain_text("I accept peace.")


def test_the_diplomat_is_the_default_and_its_reader_binds_nobody_unasked(page, url):
    start(page, url, rounds=2, map="standard_france_austria")
    talk_to(page, "AUSTRIA")
    expect(page.locator("#partner")).to_contain_text("diplomat:pretrained")
    expect(page.locator("#adviser")).to_have_value("diplomat:pretrained")
    page.fill("#text", "Faisons la paix.")
    page.click("#send")
    expect(page.locator("#reasons")).to_have_text("A model reads “Faisons la paix.”, to Austria, as: I propose peace.")
    page.click("#go-on")
    expect(page.locator("#messages .own:not(.unsent) .cause")).to_have_text("Understood as: I propose peace.")
