"""Structured press as a row of the trie: silence, or a recipient, then a sentence, then the truth label."""

import functools
from collections.abc import Callable, Mapping, Sequence

from ...envs.orders import NO_ORDER
from ...envs.press.messages import GLOBAL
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
            Line(NO_ORDER, self._tokenise(address("All" if name == GLOBAL else name)), tuple(map(self._line, own)))
            for name, own in sentences.items()
        )
        return Line(NO_ORDER, self._tokenise(f"{SILENCE}\n")), *addressed
