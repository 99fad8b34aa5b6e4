"""One API model's requests: paced, retried, counted, kept, and held to a budget.

Every question gets a whole reply from the model, or else InputError names the cause. Nothing answers in its place.
"""

import copy
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from ...conf.api import ApiModel, Price
from ...envs.errors import InputError
from ...envs.text.reasoning import Reply
from ..process import expected_wait, side_by_side, waiting
from .service import Options, RequestError, Response, Service
from .service import Question as Question
from .store import Answer, ReplyStore

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60.0
# Limits on a reply's tokens, where the user sets none. Reasoning counts against them.
_LEAST_LIMIT, _FIRST_LIMIT, _HIGHEST_LIMIT = 1024, 16_384, 65_536
_MOST_CUTS = 3  # replies to one question that reach the limit
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_BYTES_PER_TOKEN = 2  # as in lists of orders, which are the densest part of a prompt
_IN_TOKENS = Price(input=1e6, output=1e6, cache_write=1e6)  # for a budget that is counted in tokens

logger = logging.getLogger(__name__)


class MaxCostError(InputError):
    """What is left of a budget of money will not pay for another reply."""


class Budget:
    """Tokens or money that one or more models may spend. Any thread may call it.

    A request counts as the most that it can cost until its response says otherwise. `record` is told of each change
    before the request is sent, so that the request still counts if the process is killed.
    """

    def __init__(self, total: float, spent: float = 0, record: Callable[[float], None] = lambda _: None) -> None:
        self.total, self.spent, self._record = total, spent, record
        self._changed, self._reserved = threading.Condition(), list[float]()

    def reserve(self, price: Price, prompt: int, limit: int, least: int) -> tuple[int, float] | None:
        """Return a reply's limit and the most that it can cost, or None if not even `least` tokens can be paid for."""
        fixed = max(price.of({kind: prompt}) for kind in ("input_tokens", "cache_write_tokens"))
        each = price.of({"output_tokens": 1})
        with self._changed:
            while self._reserved and self.spent + sum(self._reserved) + fixed + each * limit > self.total:
                self._changed.wait()
            left = max(self.total - self.spent, 0)
            if fixed + each * min(limit, least) > left:
                return None
            limit = int((left - fixed) / each) if fixed + each * limit > left else limit
            self._record(most := fixed + each * limit)
            self._reserved.append(most)
        return limit, most

    def settle(self, most: float, cost: float) -> None:
        with self._changed:
            self._reserved.remove(most)
            self.spent += cost
            self._changed.notify_all()
        self._record(cost - most)


class Gate:
    """Holds the requests to one server to a rate, and to a number at once. Any thread may call it."""

    def __init__(self, rpm: float, concurrency: int) -> None:
        self.concurrency, self.slots = concurrency, threading.Semaphore(concurrency)
        self._gap, self._next_request, self._lock = 60 / rpm, 0.0, threading.Lock()

    def wait_for_turn(self, stop: threading.Event) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next_request)
            self._next_request = start + self._gap
        _pause(start - now, stop)


class ApiClient:
    """Asks one API model a batch of questions at a time. Any thread may call it."""

    def __init__(self, settings: ApiModel) -> None:
        self.settings, self.name = settings, f"{settings.provider}:{settings.model}"
        thinking = settings.thinking_budget or 0
        # Other companies' servers are more likely to know the older name.
        field = _LIMIT_FIELDS[settings.provider == "openai" and not settings.url]
        options = Options(field, settings.max_tokens or thinking + _FIRST_LIMIT, settings.temperature)
        self._service, self._least_limit = Service(settings, options), thinking + _LEAST_LIMIT
        self.account = (self._service.url, settings.key_env)  # whose limits its requests count against
        # All that its replies depend on, besides the prompts.
        self.identity: tuple[object, ...] = (self.name, self._service.url, settings.temperature)
        self.identity += tuple(settings.request_fields.items())
        self.gate = Gate(settings.rpm, settings.concurrency)
        self.budget, self.price = Budget(settings.budget), _IN_TOKENS
        self.store: ReplyStore | None = None
        self.kept: list[str] = []  # the store's keys for the replies that it has used
        self._labels: dict[str, object] = {}
        self._usage, self._temperatures, self._lock = Counter[str](), set[float | None](), threading.Lock()

    def labelled(self, **labels: object) -> Self:
        """Return a client with the same limits and counts of its own, whose replies are kept under these labels."""
        client = copy.copy(self)
        client._labels, client.identity, client._usage, client.kept = labels, (labels,), Counter(), []
        return client

    @property
    def temperature(self) -> float | None:
        """The temperature that was sent for every reply so far, if there is one."""
        return next(iter(self._temperatures)) if len(self._temperatures) == 1 else None

    def count(self, **counts: int) -> None:
        with self._lock:
            self._usage.update(counts)

    def take_usage(self) -> Counter[str]:
        with self._lock:
            usage, self._usage = self._usage, Counter()
        return usage

    def ask(self, instructions: str, questions: Sequence[Question]) -> list[Reply]:
        """Return a reply to each question, from the store if it has one. Each new one is stored as it arrives."""
        store = self.store
        keys = [store.next_key(self.identity, instructions, one[:2]) if store else "" for one in questions]
        self.kept += filter(None, keys)

        def reply(number: int) -> Reply:
            if not (found := store.get(keys[number]) if store else None):
                with waiting() as stop:
                    found = self._answer(instructions, questions[number], keys[number], stop)
            self._temperatures.add(found.temperature)
            self.count(replies=1, **found.usage)
            return found.reply

        return side_by_side(reply, range(len(keys)), self.settings.concurrency)

    def _answer(self, instructions: str, question: Question, key: str, stop: threading.Event) -> Answer:
        settings, options, usage = self.settings, self._service.options, Counter[str]()
        if self.store and key in self.store.cut_off:
            options = self._roomier(options)
        tried = {options.limit_field}
        while True:
            try:
                response, limit = self._request(instructions, question, options, usage, stop)
            except RequestError as failure:
                if other := self._without_refused(options, failure, tried):
                    options = other
                    tried.add(options.limit_field)
                elif failure.can_pass and usage["retries"] < settings.retries:
                    _pause(min(max(failure.wait, _FIRST_WAIT_S * 2 ** usage["retries"]), _LONGEST_WAIT_S), stop)
                    usage["retries"] += 1
                else:
                    self.count(failed=1)
                    tries = f" It was tried {usage['retries'] + 1} times." if usage["retries"] else ""
                    raise InputError(f"The server of {self.name} {failure.cause}.{tries}") from None
                continue
            self._remember(options)
            is_cut = response.reply.is_cut
            usage["cut_off"] += is_cut
            is_starved = is_cut and limit < options.limit  # by the budget, which must not change a result
            is_discarded = is_starved or (is_cut and settings.on_cut_off == "stop")
            answer = Answer(response.reply, options.temperature, usage)
            if self.store:
                details = {"system": instructions, "prompt": question.text, "reasoning": response.reasoning}
                self.store.put(key, answer, is_discarded, **self._labels, **question.about, **details)
            if not is_discarded:
                return answer
            if is_starved:
                raise self._over_budget()
            if usage["cut_off"] == _MOST_CUTS:
                where = f"{options.limit:,} tokens" if options.limit_field else "its server's own limit on tokens"
                raise InputError(
                    f"{self.name} was cut off {_MOST_CUTS} times in one turn, at {where}. Raise its max_tokens or the "
                    "server's limit. If it rambles without end, add on_cut_off=play to score what it wrote."
                )
            options = self._roomier(options)

    def _roomier(self, options: Options) -> Options:
        return options._replace(limit=self.settings.max_tokens or max(options.limit, _HIGHEST_LIMIT))

    def _without_refused(self, options: Options, failure: RequestError, tried: set[str | None]) -> Options | None:
        """The options to try next, if the server's complaint is about one of them. A user's limit is never dropped."""
        if options.limit_field and failure.refuses_limit:
            is_ours = self.settings.max_tokens is None
            if self.settings.provider == "openai":
                for field in (*_LIMIT_FIELDS, None) if is_ours else _LIMIT_FIELDS:
                    if field not in tried:
                        return options._replace(limit_field=field)
            elif is_ours and options.limit // 2 >= self._least_limit:
                return options._replace(limit=options.limit // 2)
        if options.temperature is not None and failure.refuses_temperature:
            return options._replace(temperature=None)
        return None

    def _remember(self, options: Options) -> None:
        """Later requests start from options that the server has accepted."""
        with self._lock:
            if options.temperature is None and self._service.options.temperature is not None:
                logger.warning("%s refuses the temperature that it was given, and plays at its own.", self.name)
            self._service.options = options

    def _request(
        self, instructions: str, question: Question, options: Options, usage: Counter[str], stop: threading.Event
    ) -> tuple[Response, int]:
        """Make one attempt. Return its response, and the limit that the budget left for it."""
        prompt = len(f"{instructions}{question.text}".encode(errors="replace")) // _BYTES_PER_TOKEN
        with self.gate.slots, self._paying(prompt, options) as (limit, charged):
            self.gate.wait_for_turn(stop)
            usage["requests"] += 1
            started = time.monotonic()
            try:
                with expected_wait(self.settings.timeout):
                    response = self._service.request(instructions, question, options._replace(limit=limit))
            except RequestError as failure:
                at_worst = {"input_tokens": prompt, "output_tokens": limit} if failure.is_billed else {}
                charged.update(failure.tokens or at_worst)
                _add_tokens(usage, failure.tokens or {})  # results count only what is known
                raise
            finally:
                usage["milliseconds"] += round(1000 * (time.monotonic() - started))
            charged.update(response.tokens)
            _add_tokens(usage, response.tokens)
        return response, limit

    @contextmanager
    def _paying(self, prompt: int, options: Options) -> Iterator[tuple[int, Counter[str]]]:
        """Wait until the budget has room for a request. Yield the reply's limit, and a counter for its tokens."""
        least = self._least_limit if options.limit_field else options.limit  # an unsent limit cannot be lowered
        if not (reserved := self.budget.reserve(self.price, prompt, options.limit, least)):
            raise self._over_budget()
        tokens = Counter[str]()
        try:
            yield reserved[0], tokens
        finally:
            self.budget.settle(reserved[1], self.price.of(tokens))

    def _over_budget(self) -> InputError:
        self.count(over_budget=1)
        if self.price is not _IN_TOKENS:
            return MaxCostError(f"What is left of {self.budget.total:g} will not pay for another reply of {self.name}.")
        return InputError(
            f"{self.name} has spent {self.budget.spent:,.0f} of its budget of {self.settings.budget:,} tokens, "
            "counting requests that were lost, and the rest will not pay for another reply. To allow more, add a "
            f"setting such as budget={10 * self.settings.budget} to the model's name, after ? or &."
        )


def share_limits(clients: Sequence[ApiClient]) -> None:
    """Hold the models that have the same server and key, together, to the lowest `rpm` and `concurrency` of any."""
    for account in {client.account for client in clients}:
        own = [client for client in clients if client.account == account]
        gate = Gate(min(one.settings.rpm for one in own), min(one.settings.concurrency for one in own))
        for client in own:
            client.gate = gate


def _add_tokens(usage: Counter[str], tokens: Mapping[str, int]) -> None:
    usage.update(tokens, tokens=tokens.get("input_tokens", 0) + tokens.get("output_tokens", 0))


def _pause(seconds: float, stop: threading.Event) -> None:
    with expected_wait(seconds):
        if stop.wait(seconds):
            raise InterruptedError
