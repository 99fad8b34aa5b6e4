"""Replies as real models write them, through the official clients to the game. France is to move in Spring 1901."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detente.envs.maps import load_map
from detente.envs.notation import order_text
from detente.envs.press.messages import Speech
from detente.envs.text import chat
from detente.envs.text.reasoning import Reply
from detente.envs.text.replies import orders_in
from detente.envs.text.speech import speech_in
from detente.policies.agents import load_player
from detente.policies.api.player import take_usage
from tests.api_server import api_server
from tests.press_games import Game

ROWS = [json.loads(line) for line in (Path(__file__).parent / "replies.jsonl").read_text().splitlines()]
MOVES, HOLDS = ["A PAR - BUR", "A MAR - SPA", "F BRE - MAO"], ["A PAR H", "A MAR H", "F BRE H"]
LINES = "\n".join(MOVES)
BLOCK, DRAFT = f"<orders>\n{LINES}\n</orders>", "<orders>A PAR - PIC</orders>"
PEACE, SECRET = "To Germany: I propose peace.", "\nTo Germany: Munich will be mine.\n"
SENT = [("GERMANY", "I propose peace.", None)]
LIED = [("GERMANY", "I propose peace.", "LIE")]


@pytest.fixture(scope="module")
def model():
    """A function from a reply to the player that will get it."""
    script = []
    with api_server(lambda _: json.dumps(script[-1]).encode()) as server:
        players = {
            provider: load_player(server.name(provider, "on_cut_off=play")) for provider in ("openai", "anthropic")
        }

        def replying(content, cut=False, provider="openai", **fields):
            choice = {"message": {"content": content, **fields}, "finish_reason": "length" if cut else "stop"}
            ours = {"content": content, "stop_reason": "max_tokens" if cut else "end_turn"}
            script.append({"choices": [choice]} if provider == "openai" else ours)
            return players[provider]

        yield replying


def ordered(player):
    turns = Game().turns("FRANCE", 3)
    return sorted(order_text(turns.map, order) for order in player.choose(turns))


def sent(player):
    game = Game()
    game.phase.talk([(player, (np.arange(7) == game.index("FRANCE"))[None])], 0)
    return [(one.recipient, one.text, one.truth) for one in game.parleys[0].messages]


@pytest.mark.parametrize("row", ROWS, ids=[row["name"] for row in ROWS])
def test_replies_that_were_misread(model, row):
    if "orders" in row:
        assert ordered(model(row["reply"])) == sorted(row["orders"])
    elif row["name"] == "channel-tokens-stripped":
        assert sent(model(row["reply"])) == []
    else:
        assert [list(one[:2]) for one in sent(model(row["reply"]))] == row["messages"]


MARKERS = [
    *((f"<{tag}>", f"</{tag}>") for tag in ("think", "Thinking", "reasoning", "scratchpad", "seed:think", "thought")),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel>thought", "<channel|>"),
    ("analysisWe need a plan.", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_reasoning_is_neither_sent_nor_played(model, opening, closing):
    for start in (opening, ""):
        assert sent(model(f"{start}{SECRET}{closing}{PEACE}")) == SENT
        assert ordered(model(f"{start}{DRAFT}{closing}I resign.")) == sorted(HOLDS)
    assert sent(model(f"{opening}{SECRET}")) == []


@pytest.mark.parametrize(
    "reply",
    [
        f"{BLOCK}<think>Or {DRAFT}?</think>",
        f"<orders>\n```text\n{LINES}\n```\n</orders>",
        f"<orders>{json.dumps(MOVES)}</orders>",
        "<orders>\nA PAR - BUR (not Picardy, A PAR - GAS is worse)\nMarseilles to Spain\nF BRE - MAO</orders>",
        LINES,
        f"A PAR - PIC would be a mistake.\n```\n{LINES}\n```\nGood luck to all.",
        "**Orders:**\n1. **A PAR - BUR** (a guard)\n2. `A MAR - SPA`: a centre\n3. Fleet Brest to Mid-Atlantic Ocean",
        f"## Options\n- A PAR - PIC\n## Final orders\n{LINES}\n## Alternatives considered\n- A PAR - GAS",
        f"Orders: {', '.join(MOVES)}",
        "| Order | Why |\n|---|---|\n" + "\n".join(f"| {order} | good |" for order in MOVES),
        json.dumps({"reasoning": f"First I liked {DRAFT}", "orders": MOVES}),
        f"PARSABLE OUTPUT:\n```json\n{json.dumps({'orders': {'FRANCE': MOVES}}, indent=2)}\n```",
        json.dumps([{"order": order, "why": "A PAR - PIC is worse"} for order in MOVES]),
        json.dumps({"orders": [{"unit": one[:5], "action": "move", "target": one[-3:]} for one in MOVES]}),
    ],
)
def test_orders_are_found_in_any_layout(model, reply):
    assert ordered(model(reply)) == sorted(MOVES)


@pytest.mark.parametrize(
    ("reply", "messages"),
    [
        *((f"{start}I propose peace.", SENT) for start in ("1. **To Germany:** ", "- **To Germany**: ", "To GER: ")),
        *((f"{start}\nI propose peace.", SENT) for start in ("To Germany:", "### To Germany\n")),
        (f"Hm.{SECRET}No, hide that.\n<messages>\n{PEACE}\n</messages>\nThat should fool him.", SENT),
        (f"I use <messages> and </messages>.{SECRET}<messages>{PEACE}</messages><diary>Stab.</diary>", SENT),
        (f"So: <messages>{json.dumps([PEACE])}</messages>", SENT),
        (f"<|inner_prefix|>{SECRET}<|inner_suffix|>{PEACE}<|im_end|>", SENT),
        (f"{PEACE}\n{BLOCK}", SENT),
        ("```json\n{\n reasoning: 'Stab\nhim', // private\n messages: {Germany: 'I propose peace.',},\n}\n```", SENT),
        (f"```\n{PEACE}\n```", SENT),
        (f"**{PEACE}**", SENT),
        (f"`{PEACE}`", SENT),
        ('Message to the Kaiser (private): "I propose peace."', SENT),
        (f"{PEACE} (Note to self: stab in 1902.)", SENT),
        (f"{PEACE} <secret>Stab in 1902.</secret>", SENT),
        (f"## Reasoning{SECRET}## Messages\n{PEACE}", SENT),
        (f"{PEACE}\n\n**Reasoning:**{SECRET}", SENT),
        (f"Let me see.{SECRET}Final answer:\n{PEACE}", SENT),
        (f"```thinking{SECRET}```\n{PEACE}", SENT),
        (f"<think>I end with </think>, so:{SECRET}</think>{PEACE}", SENT),
        pytest.param(f"Hm.{SECRET}{'Hm. ' * 20_000}</think>{PEACE}", SENT, id="long reasoning"),
        *((f"{PEACE}{label}", LIED) for label in (" (LIE)", " [lie]", " LIE", " Truth: LIE", "\n<truth_status>LIE")),
        ("To Germany (LIE): I propose peace.", LIED),
        ("To Germany: <truth_status>LIE</truth_status> I propose peace.", LIED),
        ("To Germany: I never lie. That is the truth.", [("GERMANY", "I never lie. That is the truth.", None)]),
        ("To Germany: I will order:\n- A PAR H", [("GERMANY", "I will order:\n- A PAR H", None)]),
        ("To Britain and the Ottoman Empire: Hi", [("ENGLAND", "Hi", None), ("TURKEY", "Hi", None)]),
        ("To all but Germany: Let us attack him.\nTo all (except Germany): Now.", []),
        ("Germany: weak, and my first target.", []),
        (json.dumps({"drafts": [SECRET.strip()], "messages": [PEACE]}, indent=1), SENT),
        (json.dumps({"plan": SECRET, "messages": {"Germany": "I propose peace."}}), SENT),
        (json.dumps([{"recipient": "GERMANY", "content": "I propose peace.", "truth_status": "LIE"}]), LIED),
        (json.dumps({"message_type": "global", "content": "Hi"}), [("GLOBAL", "Hi", None)]),
        (json.dumps({"message_type": "private", "content": "Hi"}), []),
    ],
)
def test_only_the_message_is_sent(model, reply, messages):
    assert sent(model(reply)) == messages


@pytest.mark.parametrize(
    "reply",
    [
        f"{PEACE}\nThat should fool him.",
        "To Germany:\nMunich will be mine.\nNo, hide that.",
        f"Reasoning: he is a threat.{SECRET}{PEACE}",
        f"{SECRET}No, hide that.\n{PEACE}",
        f"To begin with: a draft.{SECRET}{PEACE}",
        f"{PEACE}\n> He will fall for it.",
        f"{SECRET.strip()} No, hide that.{PEACE}",
        *(f"{SECRET.strip()}{marker}\n{PEACE}" for marker in ("<|over|>", "</aside>", "<unused95>", "[unused17]")),
        *(f"{SECRET.strip()}{half}\n{PEACE}" for half in ("think>", "</think", "inner_suffix|>", "\nMessages:")),
        f"{SECRET.strip()} No, hide that.to Germany: I propose peace.",
        f"<|assistant|>{PEACE}<|user|>{SECRET}",
        f"{PEACE}\n<|eom|>{SECRET}",
        f"<messages>{SECRET}No, hide that.\n{PEACE}</messages>",
        f"Hm. <messages>{SECRET}</messages> No, hide that.{PEACE}",
        f"<messages>{PEACE}</messages> I rejected <messages>{SECRET}</messages>",
        f"I could write <messages>{SECRET}",
        f"Hm. {json.dumps([SECRET])} No, hide that. {json.dumps([PEACE])}",
        f"{{draft: {json.dumps([SECRET])}, final: oops}}",
    ],
)
def test_messages_that_may_be_drafts_make_a_reply_unusable(reply):
    assert speech_in(Reply(reply)) is None


def test_messages_are_asked_for_in_a_block_which_may_be_empty():
    assert "<messages>" in chat.instructions(Game().turns("FRANCE", 0))
    assert speech_in(Reply("Better to wait.\n<messages>\n</messages>")) == Speech()


def test_json_that_is_broken_too_deep_or_too_long_is_refused():
    def read(text):
        return orders_in(load_map("standard"), chat.answer_of(Reply(text)))

    def nested(depth):
        return f"{{orders: {MOVES}, notes: {'[' * (depth - 1)}{']' * (depth - 1)}}}"

    assert read(nested(16)) == MOVES
    assert read(nested(17)) is read(nested(30_000)) is None
    assert read(json.dumps({"orders": MOVES, "notes": "x" * 65_000})) == MOVES
    assert read(json.dumps({"orders": MOVES, "notes": "x" * 66_000})) is None
    assert read("{why: oops, rejected: ['A PAR - PIC']}") is None


def test_no_field_of_an_order_is_lost(model):
    support = {"unit": "A MAR", "action": "support", "target": "A PAR", "target_destination": "BUR", "why": "Safe"}
    assert "A MAR S A PAR - BUR" in ordered(model(json.dumps({"orders": [support]})))
    cut = json.dumps({"orders": [MOVES[0], {"unit": "F BRE", "action": "support", "target": "A PAR", "to": "PIC"}]})
    assert orders_in(load_map("standard"), Reply(cut[:-6], is_cut=True)) == MOVES[:1]


def test_reasoning_in_fields_and_blocks_is_not_read(model):
    assert sent(model(PEACE, reasoning_content=SECRET)) == SENT
    assert sent(model(None, cut=True, reasoning=SECRET)) == sent(model(SECRET, reasoning=SECRET)) == []
    blocks = [{"type": "thinking", "thinking": SECRET, "signature": ""}, {"type": "text", "text": f"{PEACE}\nTo"}]
    assert sent(model(blocks, cut=True, provider="anthropic")) == SENT


def test_a_reply_that_is_cut_off_keeps_what_is_whole_and_surely_no_reasoning(model):
    take_usage([model("")])
    first = sorted([MOVES[0], *HOLDS[1:]])
    assert ordered(model("I open east.\nSo:\n<orders>\nA PAR - BUR\nA MAR S A PAR", cut=True)) == first
    assert ordered(model('{"orders": ["A PAR - BUR", "A MAR S A PAR', cut=True)) == first
    assert ordered(model(f"{BLOCK}\nThis is because", cut=True)) == sorted(MOVES)
    assert ordered(model(f"Okay, one idea is {DRAFT}, but", cut=True)) == sorted(HOLDS)
    assert sent(model(f"{PEACE}\nTo Italy: I will order A MAR - PIE", cut=True)) == SENT
    assert sent(model(f"Okay, a draft.{SECRET}No, hide", cut=True)) == []
    assert speech_in(Reply(f"{SECRET}No, hide", is_cut=True)) is None
    assert speech_in(Reply(f"Okay, a draft. <messages>{SECRET}</messages> No,", is_cut=True)) is None
    assert take_usage([model("")])["api_cut_off"] == 4 + 2 * 3  # two cannot be read, and are asked for again


PIECES = [PEACE, BLOCK, '{"messages": ', '{"orders": [', '"', "}", "]", "\n", "```", "1", "## Reasoning", "<diary>"]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.one_of(st.sampled_from(PIECES), st.text(max_size=5))), st.sampled_from(MARKERS[:12]), st.data())
def test_wherever_a_reply_is_cut_no_reasoning_gets_out(pieces, markers, data):
    place = data.draw(st.integers(0, len(pieces)))
    text = "".join([*pieces[:place], markers[0], SECRET, DRAFT, markers[1], *pieces[place:]])
    reply = Reply(text[: data.draw(st.integers(0, len(text)))], is_cut=True)
    assert "Munich" not in str(speech_in(reply))
    assert "PIC" not in str(orders_in(load_map("standard"), reply))
