"""Turns as tokens: a prompt in the model's chat format, and the trie of its legal answers."""

import functools
from datetime import date

from jinja2 import TemplateError
from transformers import AutoConfig, AutoTokenizer

from conf.language_model import LmConfig
from envs.errors import InputError
from envs.notation import order_text
from envs.turns import Turns
from policies.lm.hub import loading, model_folder, token_limit
from policies.lm.prompt import INSTRUCTIONS, turn_text
from policies.lm.trie import Line, Tokens, Trie

_SLOT = "<the turn>"
_TODAY = date(2025, 1, 1)  # some chat templates print the date, and a prompt must not change at midnight


class Encoder:
    """Loads a model's tokenizer and architecture, but not its weights."""

    def __init__(self, config: LmConfig) -> None:
        self.model = config.model
        self.folder = model_folder(config)
        with loading(config.model):
            self.architecture = AutoConfig.from_pretrained(self.folder, trust_remote_code=False).get_text_config()
            self.tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            self._before, _, self._after = self._frame().partition(_SLOT)
        self.token_limit = token_limit(config, self.architecture)
        self._newline = self._encode("\n")
        self.line_tokens = functools.lru_cache(maxsize=1 << 17)(self._line_tokens)
        self.line_tokens("F STP/NC S A MOS - LVN")  # refuses an unfit tokenizer before any weights are loaded

    def tries(self, turns: Turns) -> list[Trie]:
        """One for each turn. Turns with the same view, power and rows share one."""
        known: dict[tuple[int, int, int], Trie] = {}
        tries = []
        for turn in range(len(turns)):
            key = (turns.view_index[turn], turns.power[turn], len(turns.rows(turn)))
            if key not in known:
                known[key] = self._trie(turns, turn)
            tries.append(known[key])
        return tries

    def _trie(self, turns: Turns, turn: int) -> Trie:
        text = self._before + turn_text(turns, turn) + self._after
        prompt = self._encode(text, add_special_tokens=not self.tokenizer.chat_template)
        rows = tuple(
            tuple(Line(order, self.line_tokens(order_text(turns.map, order))) for order in options.tolist())
            for options in map(turns.options_of, turns.rows(turn))
        )
        trie = Trie(prompt, int(turns.views["phase"][turns.view_index[turn]]), int(turns.quota[turn]), rows)
        if (needed := len(prompt) + trie.longest_answer + 1) > self.token_limit:  # vLLM ends with one more token
            raise InputError(
                f"A turn needs up to {needed} tokens, and the limit is {self.token_limit}. Raise policy.max_tokens, or "
                f"choose a model with a longer context than {self.model!r}."
            )
        return trie

    def _frame(self) -> str:
        """The text around a turn's own."""
        plain = f"{INSTRUCTIONS}\n{_SLOT}"
        if not self.tokenizer.chat_template:
            return f"{plain}\n"
        try:
            frame = self._chat(system=INSTRUCTIONS, user=_SLOT)
        except TemplateError:  # it has no system role
            frame = ""
        return frame if INSTRUCTIONS in frame else self._chat(user=plain)

    def _chat(self, **messages: str) -> str:
        return self.tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in messages.items()],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            strftime_now=_TODAY.strftime,
        )

    def _line_tokens(self, text: str) -> Tokens:
        """As it is tokenised after a newline: SentencePiece would put a space before a text that stood alone."""
        tokens = self._encode(f"\n{text}\n")
        joins = tokens[: len(self._newline)] != self._newline
        tokens = self._encode(f"{text}\n") if joins else tokens[len(self._newline) :]
        # Lines that read back as themselves are distinct, and none is a prefix of another.
        if self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False).lstrip(" ") != f"{text}\n":
            raise InputError(f"The tokenizer of {self.model!r} cannot write {text!r} and a newline. Use another model.")
        return tokens

    def _encode(self, text: str, add_special_tokens: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=add_special_tokens))
