"""Structured press as a row of the trie: silence, or a recipient, then a sentence, then the truth label."""

import functools
from collections.abc import Callable, Mapping, Sequence

from ...envs.orders import NO_ORDER
from ...envs.press.messages import GLOBAL, Message
from ...envs.press.sentences import Sentence
from ...envs.text.replies import SILENCE, address, label
from .trie import Line, Tokens


class MessageLines:
    def __init__(self, tokenise: Callable[[str], Tokens]) -> None:
        self._tokenise = functools.lru_cache(maxsize=1 << 8)(tokenise)
        self._line = functools.lru_cache(maxsize=1 << 17)(
            lambda sentence: Line(NO_ORDER, tokenise(f" {sentence}"), self._labels)
        )

    @functools.cached_property
    def _labels(self) -> tuple[Line, ...]:
        return Line(NO_ORDER, self._tokenise(f"{label('TRUTH')}\n")), Line(
            NO_ORDER, self._tokenise(f"{label('LIE')}\n")
        )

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
