"""Turns as tokens: the prompt in the model's chat format, the tokens that end a reply, and the answers allowed."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoConfig, AutoTokenizer

from ...conf.plugins import PREFIX, PluginError, blamed_on, load_plugin
from ...conf.policies import LmConfig
from ...envs.board import Array, is_movement
from ...envs.errors import InputError
from ...envs.maps import GameMap
from ...envs.notation import order_text, orders_text
from ...envs.orders import NO_ORDER
from ...envs.press.messages import GLOBAL, Message
from ...envs.press.parley import Briefing
from ...envs.press.repertoire import repertoire
from ...envs.press.sentences import Sentence
from ...envs.text import units
from ...envs.text.prompt import FREE_INSTRUCTIONS, FREE_PRESS_INSTRUCTIONS, INSTRUCTIONS, press_text, turn_text
from ...envs.text.replies import SILENCE, address, label, write_block
from ...envs.turns import Turns
from .answers import AnyWalk, Question, Reasoned, Task, retrace
from .hub import loading, model_folder, token_limit
from .trie import Line, Tokens, Trie, walk_orders

OPENING, CLOSING = "<think>", "</think>"
SLOT = "<the turn>"
_TODAY = date(2025, 1, 1)  # some chat templates print the date, and a prompt must not change at midnight


def prompt_text(prompt: str, turns: Turns, turn: int) -> str:
    if prompt in units.FORMATS:
        return units.heading(turns, turn)
    if not prompt.startswith(PREFIX):
        return turn_text(turns, turn, own_only=prompt == "own")
    with blamed_on(prompt):
        text = load_plugin(prompt)(turns, turn)
    if not isinstance(text, str):
        raise PluginError(f"{prompt} must return text, not {text!r:.80}.")
    return text


class MessageLines:
    """Structured messages as lines of a trie: a recipient, then a sentence, then its label of truth or lie."""

    def __init__(self, tokenise: Callable[[str], Tokens]) -> None:
        self._tokenise = functools.lru_cache(maxsize=1 << 8)(tokenise)
        self._line = functools.lru_cache(maxsize=1 << 17)(
            lambda sentence: Line(NO_ORDER, tokenise(f" {sentence}"), self._labels)
        )

    @functools.cached_property
    def _labels(self) -> tuple[Line, ...]:
        return tuple(Line(NO_ORDER, self._tokenise(f"{text}\n")) for text in (label("TRUTH"), label("LIE")))

    def row(self, sentences: Mapping[str, Sequence[Sentence]]) -> tuple[Line, ...]:
        """The lines among which a message is chosen, from the sentences for each recipient."""
        addressed = (
            Line(NO_ORDER, self._address(name), tuple(map(self._line, own))) for name, own in sentences.items()
        )
        return Line(NO_ORDER, self._tokenise(f"{SILENCE}\n")), *addressed

    def tokens(self, message: Message) -> list[Tokens]:
        """A message's address, text and label."""
        truth = self._labels[message.truth == "LIE"]
        return [self._address(message.recipient), self._line(message.text).tokens, truth.tokens]

    def _address(self, recipient: str) -> Tokens:
        return self._tokenise(address("All" if recipient == GLOBAL else recipient))


def spoken_tokens(rows: Sequence[Sequence[Line]], messages: Sequence[Sequence[Tokens]]) -> list[int]:
    """A round's answer: as many of the messages as the trie has rows and sentences for, and then silence."""

    def is_offered(parts: Sequence[Tokens], lines: Sequence[Line]) -> bool:
        return not parts or any(line.tokens == parts[0] and is_offered(parts[1:], line.then) for line in lines)

    said = [parts for parts in messages if is_offered(parts, rows[0])] + [[rows[0][0].tokens]] * len(rows)
    return [token for parts in said[: len(rows)] for part in parts for token in part]


def _escaped(token: re.Match[str]) -> str:
    """Escape text that spells a special token, such as `[INST]`, so that it is not tokenised as one."""
    return f"\\u{ord(token[0][0]):04x}{token[0][1:]}"


def _as_tag(token: re.Match[str]) -> str:
    """Respell a special token such as `[unused16]` in angle brackets, by which the reader of replies knows one."""
    name = re.sub(r"[^\w|:/-]", "", token[0])
    return f"<{name}>" if re.match(r"[/|]{0,2}[^\W\d]", name) else f"<token{name}>"


def _without_thought(task: Reasoned, conclusion: AnyWalk) -> AnyWalk:
    return retrace([task], [*task.question.ends[:1], *(choice.token for choice in conclusion.choices)])[0]


@dataclass(frozen=True)
class _TaskKey:
    """The key of the cache of tasks. It is equal for turns that get the same task, whichever batch they are in."""

    content: tuple[Any, ...]
    arguments: tuple[Turns, int, Briefing | None] = field(compare=False)

    @staticmethod
    def of(turns: Turns, turn: int, briefing: Briefing | None) -> "_TaskKey":
        rows, view = turns.rows(turn), turns.views[turns.view_index[turn]]
        options = turns.options[turns.first_option[rows.start] : turns.first_option[rows.stop]]
        fields = tuple(view[name].tobytes() for name in view.dtype.names)  # the padding between them may hold anything
        return _TaskKey((turns.map, fields, turns.power[turn], options.tobytes(), briefing), (turns, turn, briefing))


class Encoder:
    """Loads a model's tokenizer and architecture, but not its weights."""

    def __init__(self, config: LmConfig) -> None:
        self.model = config.model
        self._has_notes = config.prompt in units.FORMATS
        self.folder = model_folder(config)
        with loading(config.model):
            self.architecture = AutoConfig.from_pretrained(self.folder, trust_remote_code=False).get_text_config()
            self.tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            self._ends = end_tokens(self.tokenizer, self.architecture, self.folder)
            special = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
            self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
            own = {key.upper(): self._special.sub(_escaped, one).strip() for key, one in config.system_prompts.items()}
            self.config = config.model_copy(update={"system_prompts": own})  # as the model is shown them
            self._frames = functools.cache(self._frame)
            self._frames(False, "")  # refuses a broken chat template now
        self.token_limit = token_limit(config, self.architecture)
        self._newline = self._encode("\n")
        self.line_tokens = functools.lru_cache(maxsize=1 << 17)(self._line_tokens)
        self._lines = functools.lru_cache(maxsize=1 << 12)(self._row_lines)
        self._note = functools.lru_cache(maxsize=1 << 12)(self._part_tokens)
        self._prompt = functools.lru_cache(maxsize=1 << 10)(self._prompt_tokens)
        self._count = functools.lru_cache(maxsize=1 << 14)(lambda text: len(self._encode(text)))
        self._recent_task = functools.lru_cache(maxsize=1 << 9)(lambda key: self._task(*key.arguments))
        self._messages = MessageLines(self._part_tokens)
        self.line_tokens("F STP/NC S A MOS - LVN")  # refuses an unfit tokenizer before any weights are loaded

    def tasks(self, turns: Turns) -> list[Task]:
        """What each turn is asked now: a round's messages, or its orders."""
        return [own[-1] for own in self.segments(turns)]

    def segments(self, turns: Turns) -> list[list[Task]]:
        """Each turn's tasks, those of its earlier rounds first. Turns that see and have heard the same share them."""
        known: dict[tuple[Any, ...], Task] = {}

        def task(turn: int, briefing: Briefing | None) -> Task:
            key = (turns.view_index[turn], turns.power[turn], len(turns.rows(turn)), briefing)
            if key not in known:
                known[key] = self._recent_task(_TaskKey.of(turns, turn, briefing))
            return known[key]

        if not turns.briefings:
            return [[task(turn, None)] for turn in range(len(turns))]
        return [[task(turn, one) for one in (*last.earlier, last)] for turn, last in enumerate(turns.briefings)]

    def walk(self, task: Task, turns: Turns, turn: int, orders: Array) -> AnyWalk:
        """The answer that gives a turn's orders. A free one is written in the plainest way, and cut at its limit."""
        if isinstance(task, Reasoned):
            return _without_thought(task, self.walk(task.task, turns, turn, orders))
        if isinstance(task, Trie):
            return walk_orders(task, orders.tolist())
        block = write_block(orders_text(turns.map, turns.views["phase"][turns.view_index[turn]], orders))
        return self._written(task, block)

    def shown(self, tasks: Sequence[Task], turns: Turns, turn: int, orders: Array) -> list[AnyWalk]:
        """The answers that would have given another player's messages and orders, so that they can be imitated."""
        *rounds, last = tasks
        name = turns.map.powers[turns.power[turn]]
        own = [one for one in turns.briefings[turn].messages if one.sender == name] if rounds else []
        spoken = [self._said(task, [one for one in own if one.round == at]) for at, task in enumerate(rounds)]
        return [*spoken, self.walk(last, turns, turn, orders)]

    def _said(self, task: Task, messages: Sequence[Message]) -> AnyWalk:
        if isinstance(task, Reasoned):
            return _without_thought(task, self._said(task.task, messages))
        if isinstance(task, Trie):
            return task.follow(spoken_tokens(task.rows, [self._messages.tokens(one) for one in messages]))
        lines = [f"{address(one.recipient)} {one.text}{label(one.truth or 'TRUTH')}" for one in messages]
        return self._written(task, self._special.sub(_escaped, "\n".join(lines)) or SILENCE)

    def _written(self, question: Question, text: str) -> AnyWalk:
        return question.follow((self._encode(text) + question.ends[:1])[: question.longest_answer])

    def decode(self, tokens: Sequence[int]) -> str:
        """An answer's text without its end token. Other special tokens stay, because they may mark reasoning."""
        kept = tokens[:-1] if len(tokens) and tokens[-1] in self._ends else tokens
        text = self.tokenizer.decode(kept, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        return self._special.sub(_as_tag, text)

    def _task(self, turns: Turns, turn: int, briefing: Briefing | None) -> Task:
        config, rows, view = self.config, turns.rows(turn), turns.views[turns.view_index[turn]]
        text = prompt_text(config.prompt, turns, turn)
        if briefing:
            budgets = config.diary_tokens, config.press_tokens
            press = press_text(turns.map, turns.power[turn], briefing, self._count, *budgets, self._has_notes)
            text += f"\n{self._special.sub(_escaped, press)}"
        system = config.system_prompts.get(turns.map.powers[turns.power[turn]], "")
        prompt = self._prompt(text, briefing is not None, system)
        task: Trie | Question
        if briefing and briefing.is_talking and rows and config.press == "free":
            task = self._question(prompt, config.message_tokens)
        elif briefing and briefing.is_talking and rows:
            sentences = repertoire(turns.map, view, turns.power[turn], briefing)
            task = Trie(prompt, int(view["phase"]), 0, (self._messages.row(sentences),) * config.messages)
        elif config.constrained:
            phase = int(view["phase"])
            lines = tuple(self._lines(turns.map, phase, tuple(turns.options_of(row).tolist())) for row in rows)
            areas = tuple(units.local_areas(turns, turn)) if config.prompt == "local" else ()
            cue = units.ARROW if areas else ""  # the reports come between a note's facts and its arrow
            texts = units.unit_notes(turns, turn) if self._has_notes else ()
            notes = tuple(self._note(text.removesuffix(cue)) for text in texts)
            task = Trie(prompt, phase, int(turns.quota[turn]), lines, notes, areas, self._note(cue) if cue else ())
        else:
            task = self._question(prompt, config.answer_tokens if rows else 0)
        whole = self._reasoned(task, config.reasoning_tokens) if config.reasoning_tokens and rows else task
        needed = len(prompt) + whole.longest_answer + 1  # vLLM ends with one more token
        if isinstance(task, Trie) and task.areas:  # the model sees one row at a time
            needed -= task.longest_answer - max(task.longest_rows)
        if needed > self.token_limit:
            raise InputError(
                f"A turn needs up to {needed} tokens, and the limit is {self.token_limit}. Raise policy.max_tokens, or "
                f"choose a model with a longer context than {self.model!r}."
            )
        return whole

    def _prompt_tokens(self, text: str, has_press: bool, system: str) -> Tokens:
        before, after = self._frames(has_press, system)
        return self._encode(before + text + after, add_special_tokens=not self.tokenizer.chat_template)

    def _row_lines(self, game_map: GameMap, phase: int, options: tuple[int, ...]) -> tuple[Line, ...]:
        def line(order: int) -> Line:
            text = units.aimed_text(game_map, phase, order) if self._has_notes else order_text(game_map, order)
            reports = units.order_reports(game_map, order) if is_reported else ()
            return Line(order, self.line_tokens(text), (), tuple((near, self._note(one)) for near, one in reports))

        is_reported = self.config.prompt == "local" and is_movement(phase)
        return tuple(map(line, options))

    def _frame(self, has_press: bool, system: str) -> tuple[str, str]:
        config = self.config
        instructions = INSTRUCTIONS if config.constrained else FREE_INSTRUCTIONS
        parts = (
            units.INSTRUCTIONS if self._has_notes else instructions,
            FREE_PRESS_INSTRUCTIONS if has_press and config.press == "free" else "",
            system,
        )
        return frame(self.tokenizer, " ".join(filter(None, parts)), config.reasoning_tokens)

    def _question(self, prompt: Tokens, limit: int, *first_ends: int) -> Question:
        return Question(prompt, limit, self.architecture.vocab_size, (*first_ends, *self._ends))

    def _reasoned(self, task: Trie | Question, limit: int) -> Reasoned:
        """A model without one token for the closing mark ends its reasoning as it would end a reply."""
        mark = self._encode(CLOSING)
        question = self._question(task.prompt, limit, *(mark if len(mark) == 1 else ()))
        return Reasoned(question, self._encode(f"{CLOSING}\n\n"), task)

    def _line_tokens(self, text: str) -> Tokens:
        return self._part_tokens(f"{text}\n")

    def _part_tokens(self, text: str) -> Tokens:
        """Tokenise a text as after a newline, because SentencePiece puts a space before one that stands alone."""
        tokens = self._encode(f"\n{text}")
        joins = tokens[: len(self._newline)] != self._newline
        tokens = self._encode(text) if joins else tokens[len(self._newline) :]
        # Lines that read back as themselves are distinct, and none is a prefix of another.
        if self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False).lstrip(" ") != text.lstrip(" "):
            shown = f"{text[:-1]!r} and a newline" if text.endswith("\n") else repr(text)
            raise InputError(f"The tokenizer of {self.model!r} cannot write {shown}. Use another model.")
        return tokens

    def _encode(self, text: str, add_special_tokens: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=add_special_tokens))


def frame(tokenizer: Any, instructions: str, reasoning_tokens: int | None) -> tuple[str, str]:
    """The chat template's text before a turn's own text, and its text after it."""
    plain, reasons = f"{instructions}\n{SLOT}", bool(reasoning_tokens)
    text = f"{plain}\n"
    if tokenizer.chat_template:
        try:
            text = _chat(tokenizer, reasons, system=instructions, user=SLOT)
        except TemplateError:  # it has no system role
            text = ""
        text = text if instructions in text else _chat(tokenizer, reasons, user=plain)
    before, _, after = text.rpartition(SLOT)
    is_open = after.rstrip().endswith(OPENING)  # as Qwen3-Thinking and R1 leave it, whatever they are asked
    if reasons and not is_open:
        return before, f"{after}{OPENING}\n"
    return before, f"{after}\n{CLOSING}\n\n" if is_open and reasoning_tokens == 0 else after


def end_tokens(tokenizer: Any, architecture: Any, folder: Path) -> tuple[int, ...]:
    """The token with which the template ends a reply, then the end of text, then any others that the model lists."""
    settings = folder / "generation_config.json"
    listed = (json.loads(settings.read_bytes()) if settings.is_file() else architecture.to_dict()).get("eos_token_id")
    ends = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    if tokenizer.chat_template:
        after = _chat(tokenizer, False, user="Hello", assistant=SLOT).partition(SLOT)[2]
        marks = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        ends[:0] = [token for token in tokenizer.encode(after, add_special_tokens=False)[:2] if token in marks][:1]
    return tuple(dict.fromkeys(end for end in ends if end is not None and 0 <= end < architecture.vocab_size))


def _chat(tokenizer: Any, reasons: bool, **messages: str) -> str:
    text: str = tokenizer.apply_chat_template(
        [{"role": role, "content": content} for role, content in messages.items()],
        tokenize=False,
        add_generation_prompt="assistant" not in messages,
        enable_thinking=reasons,
        strftime_now=_TODAY.strftime,
    )
    return text
