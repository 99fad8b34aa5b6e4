"""A model's chat format, and its private reasoning before an answer, whose tokens are choices like any other."""

import json
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from .free_text import FreeWalk, Question
from .trie import Choice, Tokens, Trie, Walk

OPENING, CLOSING = "<think>", "</think>"


@dataclass(frozen=True)
class Reasoned:
    """Free tokens until one of the question's end tokens or its limit, then `closing`, then the answer to `task`."""

    question: Question
    closing: Tokens
    task: Trie | Question

    @property
    def prompt(self) -> Tokens:
        return self.question.prompt

    @property
    def longest_answer(self) -> int:
        return self.question.longest_answer + len(self.closing) + self.task.longest_answer

    def begin(self) -> "ReasonedWalk":
        return ReasonedWalk(self)


class ReasonedWalk:
    """One answer in the making, like `Walk`. `closing` replaces the token that was chosen to end the reasoning."""

    def __init__(self, reasoned: Reasoned) -> None:
        self._reasoned, self._thought = reasoned, reasoned.question.begin()
        self.conclusion: Walk | FreeWalk = reasoned.task.begin()

    @property
    def allowed(self) -> Tokens | range:
        return self._thought.allowed or self.conclusion.allowed

    @property
    def answer(self) -> list[int]:
        return self._thought.answer if self._thought.allowed else [*self._preamble, *self.conclusion.answer]

    @property
    def choices(self) -> list[Choice]:
        shift = len(self._preamble)
        return self._thought.choices + [one._replace(offset=one.offset + shift) for one in self.conclusion.choices]

    @property
    def rest(self) -> Trie | Question:
        """Once the reasoning is over, the task with that reasoning in its prompt."""
        return replace(self._reasoned.task, prompt=self._reasoned.prompt + self._preamble)

    def take(self, token: int) -> None:
        (self._thought if self._thought.allowed else self.conclusion).take(token)

    @property
    def _preamble(self) -> Tokens:
        return (*self._thought.answer[: -1 if self._thought.has_ended else None], *self._reasoned.closing)


SLOT = "<the turn>"
_TODAY = date(2025, 1, 1)  # some chat templates print the date, and a prompt must not change at midnight


def frame(tokenizer: Any, instructions: str, reasoning_tokens: int | None) -> tuple[str, str]:
    """The text before a turn's own, and the text after it."""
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
