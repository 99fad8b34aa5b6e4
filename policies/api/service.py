"""One request to OpenAI's or Anthropic's API, and what its response means. No key leaves this file."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...conf.api import ApiModel
from ...envs.errors import InputError
from ...envs.text.chat import rough_tokens
from ...envs.text.reasoning import Reply

_NO_KEY = "none"  # the clients insist on one
_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_SECRET = re.compile(r".{12,}|(?=.*\d).{6,}")  # any other key is a placeholder, such as "EMPTY", that any text may hold
_CONNECT_S = 10.0
_BAD_GATEWAY = 502  # stands for a failure that has no status of its own
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway may have answered
_CAUSES = {
    401: "refused the key",
    402: "says that the account has no credit or quota left",
    403: "does not allow this key to use it",
    404: "does not know this model or path",
}
_BAD_KEY = re.compile(r"(invalid|incorrect)[ _]api[ _]key|api[ _]key.{0,8}(invalid|not valid|expired)", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|balance|credit|funds)|credit balance", re.IGNORECASE)
_ABOUT_LIMIT = re.compile(r"max\w*[ _]tokens|(output|completion) tokens|context (length|window|size)", re.IGNORECASE)
_CUT_ENDING = re.compile(r"length|max_tokens|context_window", re.IGNORECASE)
_FAILED_ENDING = re.compile(r"error|abort|cancel|timeout|resource|filter|safety|refusal|pause", re.IGNORECASE)


class Options(NamedTuple):
    """The fields of a request that some servers refuse."""

    limit_field: str | None  # with None no limit is sent, and the server's own holds
    limit: int
    temperature: float | None


class Question(NamedTuple):
    text: str
    seed: int = 0  # tells apart the games that have the same text, as all have in their first spring
    prefix: int = 0  # how many of its first characters other questions share, and so are worth caching
    about: Mapping[str, object] = {}  # kept with the reply, to say where in a game it belongs


class Response(NamedTuple):
    reply: Reply
    reasoning: str  # from the API's own fields, and never read as orders or press
    tokens: Mapping[str, int]  # input_tokens and output_tokens; of the input, cached_tokens and cache_write_tokens


@dataclass
class RequestError(Exception):
    """A request brought no reply."""

    cause: str  # what the server did, as in "refused the key"
    status: int = _BAD_GATEWAY
    wait: float = 0  # seconds that the server asked for
    is_billed: bool = False  # or may be
    tokens: Mapping[str, int] | None = None  # if its response gave them
    refuses_limit: bool = False
    refuses_temperature: bool = False

    @property
    def can_pass(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500


class Service:
    """The official client of one provider, which holds the key. Any thread may call it."""

    def __init__(self, settings: ApiModel, options: Options) -> None:
        self._settings, prefix = settings, settings.provider.upper()
        self.options = options  # the last that the server accepted
        variable = settings.key_env or (None if settings.url else f"{prefix}_API_KEY")
        self._key = os.environ.get(variable, "").strip() if variable else _NO_KEY
        if not self._key or not self._key.isascii() or not self._key.isprintable():
            remedy = f"the variable {variable}" if not settings.key_env else "the variable that key_env names"
            raise InputError(f"{settings.provider}:{settings.model} needs a key in {remedy}.")
        if self._masked(shown := settings.model_dump_json()) != shown:
            raise InputError("A model's settings hold its key, and they are stored with the results. Take it out.")
        self.url = settings.url or os.environ.get(f"{prefix}_BASE_URL") or _HOMES[settings.provider]
        library: Any = __import__(settings.provider)
        self._library, http = library, None
        if settings.url:
            http = library.DefaultHttpxClient(event_hooks={"request": [self._own_headers]}, follow_redirects=False)
        timeout = library.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_S))
        client = library.OpenAI if settings.provider == "openai" else library.Anthropic
        # Retries are ours, so that each one waits its turn under `rpm`.
        self._client = client(api_key=self._key, base_url=self.url, timeout=timeout, max_retries=0, http_client=http)

    def _own_headers(self, request: Any) -> None:
        """Replace every header, since the clients add the user's organisation, project and more to any request."""
        version = request.headers.get("Anthropic-Version")
        request.headers.clear()
        request.headers.update({"Host": request.url.netloc.decode(), "Content-Length": str(len(request.content))})
        request.headers.update({"Content-Type": "application/json", "User-Agent": "detente"})
        if self._settings.provider == "openai":
            request.headers["Authorization"] = f"Bearer {self._key}"
        else:
            request.headers.update({"X-Api-Key": self._key, "Anthropic-Version": version})

    def request(self, instructions: str, question: Question, options: Options) -> Response:
        """Return the model's response, or raise RequestError."""
        response = self._send(instructions, question, options)
        try:
            body = json.loads(response)
            if error := body.get("error") or (body.get("choices") or [{}])[0].get("error"):
                code = str(error.get("code") if isinstance(error, dict) else "")
                raise self._failure(int(code) if re.fullmatch(r"[45]\d\d", code) else _BAD_GATEWAY, error)
            parts, ending, counts = (_from_openai if self._settings.provider == "openai" else _from_anthropic)(body)
            # Every kind of part but text is taken for reasoning, and never read.
            said = [one for one in parts if one["type"] in ("text", "output_text") and not one.get("thought")]
            text = self._masked("".join(one["text"] for one in said))
            thoughts = (one.get("thinking") or one.get("text") for one in parts if one not in said)
            reasoning = self._masked("\n".join(map(str, filter(None, thoughts))))
            reply = Reply(text, bool(_CUT_ENDING.search(ending)), is_past_reasoning=len(said) < len(parts))
        except (ValueError, AttributeError, LookupError, TypeError, RecursionError):
            raise RequestError("sent a reply that is not in the API's format", is_billed=True) from None
        tokens = {name: count for name, count in counts.items() if count}
        if failed := _FAILED_ENDING.search(ending):
            raise RequestError(f"broke off its reply, for the reason {failed[0]!r}", is_billed=True, tokens=tokens)
        if not ending and not reply.text:
            raise RequestError("sent an empty reply that never finished")
        guessed = {"input_tokens": instructions + question.text, "output_tokens": text + reasoning}
        return Response(reply, reasoning, tokens or {name: rough_tokens(one) for name, one in guessed.items()})

    def _send(self, instructions: str, question: Question, options: Options) -> str:
        """Return the response's body. The clients' own parsing would take an error inside a 200 for a reply."""
        settings, text, cut = self._settings, question.text, question.prefix
        turn: dict[str, Any] = {"role": "user", "content": text}
        body: dict[str, Any] = {"model": settings.model, "messages": [turn], **settings.request_fields}
        path = "/v1/messages" if settings.provider == "anthropic" else "/chat/completions"
        if settings.provider == "anthropic":
            body |= {"system": instructions} if instructions else {}
            if cut and text[cut:].strip() and not settings.url:  # Anthropic caches a prefix only where it is marked
                marked = {"type": "text", "text": text[:cut], "cache_control": {"type": "ephemeral"}}
                turn["content"] = [marked, {"type": "text", "text": text[cut:]}]
        elif instructions:
            body["messages"].insert(0, {"role": "system", "content": instructions})
        if options.limit_field:
            body[options.limit_field] = options.limit
        if options.temperature is not None:
            body["temperature"] = options.temperature
        try:
            return str(self._client.post(path, body=body, cast_to=str))
        except self._library.APIStatusError as error:
            raise self._failure(error.status_code, error.body, error.response.headers.get("retry-after", "")) from None
        except self._library.APIConnectionError as error:
            cause = "could not be reached, or dropped the connection"
            if isinstance(error, self._library.APITimeoutError):
                cause = f"timed out, with timeout={self._settings.timeout:g}"
            was_sent = type(error.__cause__).__name__ not in ("ConnectError", "ConnectTimeout")
            raise RequestError(cause, is_billed=was_sent) from None

    def _failure(self, status: int, error: object, retry_after: str = "") -> RequestError:
        """A bad key may come as a 400, and an empty account as a 400 or a 429, so the text counts too."""
        whole = error if isinstance(error, str) else json.dumps(error or "", ensure_ascii=False)
        status = 401 if _BAD_KEY.search(whole) else 402 if _NO_CREDIT.search(whole) else status
        inner = error.get("error", error) if isinstance(error, dict) else error
        message = inner.get("message") if isinstance(inner, dict) else None
        cause = _CAUSES.get(status, f"answered with error {status}")
        if error and status != 401:
            cause += f", and said {self._without_key(message if isinstance(message, str) else whole)[:300]!r}"
        wait = float(retry_after) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else 0  # it may be a date
        complaint = whole.lower() if status in (400, 422) else ""
        return RequestError(
            cause,
            status,
            wait,
            is_billed=status in _GATEWAY_TIMEOUTS,
            refuses_limit=bool(_ABOUT_LIMIT.search(complaint)),
            refuses_temperature="temperature" in complaint,
        )

    def _without_key(self, text: str) -> str:
        """Servers repeat a key whole, or with its middle starred out, so a word with any piece of it is left out."""
        pieces = [self._key[-4:], *(self._key[start : start + 6] for start in range(len(self._key) - 5))]
        words = text[:4000].split()
        return " ".join("[key]" if any(piece in word for piece in pieces) else word for word in words)

    def _masked(self, text: str) -> str:
        return text.replace(self._key, "[key]") if _SECRET.fullmatch(self._key) else text


def _from_openai(body: Any) -> tuple[Any, str, dict[str, int]]:
    """Return a response's parts, the reason why it ended, and its counts of tokens."""
    choice, usage = body["choices"][0], body.get("usage") or {}
    content = choice["message"].get("content") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if reasoning := choice["message"].get("reasoning_content") or choice["message"].get("reasoning"):
        parts = [{"type": "thinking", "thinking": reasoning}, *(parts if content != reasoning else ())]
    prompt, details = _count(usage, "prompt_tokens"), usage.get("prompt_tokens_details") or {}
    counts = {name: _count(details, name) for name in ("cached_tokens", "cache_write_tokens")}
    # Some servers count reasoning only in the total.
    output = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - prompt)
    return parts, choice.get("finish_reason") or "", {"input_tokens": prompt, "output_tokens": output, **counts}


def _from_anthropic(body: Any) -> tuple[Any, str, dict[str, int]]:
    """Return a response's parts, the reason why it ended, and its counts of tokens."""
    usage = body.get("usage") or {}
    read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    counts = {"input_tokens": _count(usage, "input_tokens") + read + written}
    counts |= {"output_tokens": _count(usage, "output_tokens"), "cached_tokens": read, "cache_write_tokens": written}
    return body["content"], body.get("stop_reason") or "", counts


def _count(usage: Any, name: str) -> int:
    return max(count, 0) if type(count := usage.get(name)) is int else 0
