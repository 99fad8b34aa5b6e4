"""One API model's requests: paced, retried, counted and held to a budget. No key or server's text leaves this file."""

import logging
import os
import threading
import time
from collections import Counter
from typing import Any

from ...conf.api import ApiModel
from ...envs.errors import InputError
from ...envs.text.chat import rough_tokens
from ...envs.text.reasoning import Reply

_LONGEST_WAIT_S = 60.0
_FIRST_WAIT_S = 0.5
_RETRIED = (408, 409, 429)
_MISTAKES = {401: "refused the key", 403: "does not allow this key to use it", 404: "does not know this model or path"}
_NO_KEY = "none"  # the clients insist on one
_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}

logger = logging.getLogger(__name__)


class ApiClient:
    """Any thread may call it."""

    def __init__(self, settings: ApiModel) -> None:
        self.settings, self.name = settings, f"{settings.provider}:{settings.model}"
        self.usage = Counter[str]()
        self._lock, self._next_request, self._committed = threading.Lock(), 0.0, 0
        self._warned: set[str] = set()
        variable = settings.key_env or (None if settings.url else f"{settings.provider.upper()}_API_KEY")
        key = os.environ.get(variable, "").strip() if variable else _NO_KEY
        if not key or not key.isascii() or not key.isprintable():
            remedy = f"the variable {variable}" if not settings.key_env else "the variable that key_env names"
            raise InputError(f"{self.name} needs a key in {remedy}.")
        self._library: Any = __import__(settings.provider)
        client = self._library.OpenAI if settings.provider == "openai" else self._library.Anthropic
        url = settings.url or os.environ.get(f"{settings.provider.upper()}_BASE_URL") or _HOMES[settings.provider]
        # Retries are ours, so that each one waits its turn under `rpm`.
        self._client = client(api_key=key, base_url=url, timeout=settings.timeout, max_retries=0)

    def complete(self, instructions: str, text: str) -> str | None:
        """Return the text of `ask`'s reply."""
        reply = self.ask(instructions, text)
        return reply.text if reply else None

    def ask(self, instructions: str, text: str) -> Reply | None:
        """Return the reply, or None if there is none to be had. A wrong key, model or path raises InputError."""
        reserved = rough_tokens(instructions + text) + self.settings.max_tokens
        with self._lock:
            is_affordable = self._committed + reserved <= self.settings.budget
            self._committed += reserved * is_affordable
        if not is_affordable:
            return self._give_up("over_budget", f"its budget of {self.settings.budget:,} tokens is spent")
        reply, spent = None, 0
        try:
            reply, spent = self._with_retries(instructions, text, reserved)
        finally:
            with self._lock:
                self._committed += spent - reserved
                self.usage["tokens"] += spent
        if reply and reply.is_cut:
            self._warn("cut_off", f"had a reply cut off at {self.settings.max_tokens:,} tokens. Raise its max_tokens")
        return reply

    def count(self, what: str) -> None:
        with self._lock:
            self.usage[what] += 1

    def _with_retries(self, instructions: str, text: str, reserved: int) -> tuple[Reply | None, int]:
        for attempt in range(self.settings.retries + 1):
            self._wait_for_turn()
            wait = _FIRST_WAIT_S * 2**attempt
            try:
                reply, spent = self._request(instructions, text)
            except self._library.APIStatusError as error:
                if error.status_code in _MISTAKES:
                    raise InputError(f"The server of {self.name} {_MISTAKES[error.status_code]}.") from None
                cause, wait = f"status {error.status_code}", _retry_after(error.response.headers, wait)
                if error.status_code < 500 and error.status_code not in _RETRIED:
                    break
            except self._library.APIConnectionError as error:
                cause = "a time-out" if isinstance(error, self._library.APITimeoutError) else "no connection"
            except (self._library.APIError, ValueError, AttributeError, LookupError, TypeError, RecursionError):
                return self._give_up("failed", "a reply was not in the API's format"), reserved
            else:
                return reply, spent if type(spent) is int and spent > 0 else reserved
            if attempt < self.settings.retries:
                self.count("retries")
                time.sleep(min(wait, _LONGEST_WAIT_S))
        return self._give_up("failed", f"a request ended in {cause}"), 0

    def _request(self, instructions: str, text: str) -> tuple[Reply, Any]:
        settings, turn = self.settings, {"role": "user", "content": text}
        extra = {} if settings.temperature is None else {"extra_body": {"temperature": settings.temperature}}
        self.count("requests")
        if settings.provider == "anthropic":
            reply = self._client.messages.create(
                model=settings.model, system=instructions, messages=[turn], max_tokens=settings.max_tokens, **extra
            )
            spent = reply.usage and reply.usage.input_tokens + reply.usage.output_tokens
            is_cut = reply.stop_reason in ("max_tokens", "model_context_window_exceeded")
            return _reply([vars(block) for block in reply.content], is_cut=is_cut), spent
        # Other companies' servers know only the old name.
        limit = {"max_tokens" if settings.url else "max_completion_tokens": settings.max_tokens}
        reply = self._client.chat.completions.create(
            model=settings.model, messages=[{"role": "system", "content": instructions}, turn], **limit, **extra
        )
        message = reply.choices[0].message
        content = message.content or ""
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if reasoning := getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None):
            parts = [{"type": "thinking"}, *(parts if content != reasoning else ())]
        return _reply(
            parts, is_cut=reply.choices[0].finish_reason == "length"
        ), reply.usage and reply.usage.total_tokens

    def _wait_for_turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next_request)
            self._next_request = start + 60 / self.settings.rpm
        time.sleep(start - now)

    def _give_up(self, what: str, cause: str) -> Any:
        self._warn(what, f"gave no answer: {cause}")

    def _warn(self, what: str, warning: str) -> None:
        self.count(what)
        if warning not in self._warned:
            self._warned.add(warning)
            logger.warning("%s %s. Further such cases are only counted.", self.name, warning)


def _reply(parts: list[dict[str, Any]], *, is_cut: bool) -> Reply:
    """Join the parts that are text. Every other kind is taken for reasoning, and never read."""
    texts = [part["text"] for part in parts if part["type"] in ("text", "output_text") and not part.get("thought")]
    return Reply("".join(texts), is_cut, is_past_reasoning=len(texts) < len(parts))


def _retry_after(headers: Any, default: float) -> float:
    try:
        return max(default, float(headers.get("retry-after", default)))
    except ValueError:  # it may be a date
        return default
