"""One API model's requests: paced, retried, counted, kept, and held to a budget.

Every question gets a whole reply from the model, or else InputError names the cause. Nothing answers in its place.
"""

import functools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...conf.api import ApiModel
from ...envs.errors import InputError
from ...envs.text.chat import rough_tokens
from ...envs.text.reasoning import Reply
from ..process import expected_wait
from .service import Options, RequestError, Service
from .store import Answer, ReplyStore

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60.0
_GRACE_S = 2.0  # after Ctrl-C, for the replies that are under way
# Limits on a reply's tokens, where the user sets none. Reasoning counts against them.
_LEAST_LIMIT, _FIRST_LIMIT, _HIGHEST_LIMIT = 1024, 16_384, 65_536
_MOST_CUTS = 3  # replies to one question that reach the limit
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")

logger = logging.getLogger(__name__)


class Question(NamedTuple):
    text: str
    seed: int = 0  # tells apart the games that have the same text, as all have in their first spring


class ApiClient:
    """Asks one API model a batch of questions at a time. Any thread may call it."""

    def __init__(self, settings: ApiModel) -> None:
        self.settings, self.name = settings, f"{settings.provider}:{settings.model}"
        self.store: ReplyStore | None = None
        self._service = Service(settings)
        self.identity = (self.name, self._service.url, settings.temperature)  # all that its replies depend on
        self._usage, self._temperatures = Counter[str](), set[float | None]()
        self._lock, self._next_request = threading.Condition(), 0.0
        self._spent = self._reserved = 0  # tokens
        # Other companies' servers are more likely to know the older name.
        field = _LIMIT_FIELDS[settings.provider == "openai" and not settings.url]
        self._options = Options(field, settings.max_tokens or _FIRST_LIMIT, settings.temperature)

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
        store, stop, answers = self.store, threading.Event(), dict[int, Answer]()
        keys = [store.next_key(self.identity, instructions, one) if store else "" for one in questions]

        def answer(number: int) -> None:
            if not (found := store.get(keys[number]) if store else None):
                found = self._answer(instructions, questions[number].text, stop)
                if store:
                    store.put(keys[number], found)
            answers[number] = found
            self._temperatures.add(found.temperature)
            self.count(**found.usage)

        _overlap([functools.partial(answer, number) for number in range(len(keys))], self.settings.concurrency, stop)
        return [answers[number].reply for number in range(len(keys))]

    def _answer(self, instructions: str, text: str, stop: threading.Event) -> Answer:
        settings, options, usage, wait = self.settings, self._options, Counter[str](), 0.0
        tried = {options.limit_field}
        while True:
            try:
                reply = self._request(instructions, text, options, usage, wait, stop)
            except RequestError as failure:
                if other := self._without_refused(options, failure, tried):
                    options, wait = other, 0
                    tried.add(options.limit_field)
                elif failure.can_pass and usage["retries"] < settings.retries:
                    wait = min(max(failure.wait, _FIRST_WAIT_S * 2 ** usage["retries"]), _LONGEST_WAIT_S)
                    usage["retries"] += 1
                else:
                    self.count(failed=1)
                    tries = f" It was tried {usage['retries'] + 1} times." if usage["retries"] else ""
                    raise InputError(f"The server of {self.name} {failure.cause}.{tries}") from None
                continue
            self._remember(options)
            usage["cut_off"] += reply.is_cut
            if not reply.is_cut or settings.on_cut_off == "play":
                return Answer(reply, options.temperature, usage)
            if usage["cut_off"] == _MOST_CUTS:
                limit = f"{options.limit:,} tokens" if options.limit_field else "its server's own limit on tokens"
                raise InputError(
                    f"{self.name} was cut off {_MOST_CUTS} times in one turn, at {limit}. Raise its max_tokens or the "
                    "server's limit. If it rambles without end, add on_cut_off=play to score what it wrote."
                )
            options, wait = options._replace(limit=settings.max_tokens or _HIGHEST_LIMIT), 0

    def _without_refused(self, options: Options, failure: RequestError, tried: set[str | None]) -> Options | None:
        """The options to try next, if the server's complaint is about one of them. A user's limit is never dropped."""
        if options.limit_field and failure.refuses_limit:
            is_ours = self.settings.max_tokens is None
            if self.settings.provider == "openai":
                for field in (*_LIMIT_FIELDS, None) if is_ours else _LIMIT_FIELDS:
                    if field not in tried:
                        return options._replace(limit_field=field)
            elif is_ours and options.limit > _LEAST_LIMIT:
                return options._replace(limit=options.limit // 2)
        if options.temperature is not None and failure.refuses_temperature:
            return options._replace(temperature=None)
        return None

    def _remember(self, options: Options) -> None:
        """Later requests start from options that the server has accepted."""
        with self._lock:
            if options.temperature is None and self._options.temperature is not None:
                logger.warning("%s refuses the temperature that it was given, and plays at its own.", self.name)
            self._options = options

    def _request(
        self, instructions: str, text: str, options: Options, usage: Counter[str], wait: float, stop: threading.Event
    ) -> Reply:
        """Make one attempt, once the budget has room for the most that it can cost."""
        prompt, spent = rough_tokens(instructions + text), 0
        limit = self._reserve(prompt, options.limit)
        try:
            self._wait_for_turn(wait, stop)
            usage["requests"] += 1
            with expected_wait(self.settings.timeout):
                reply, spent = self._service.request(instructions, text, options._replace(limit=limit))
        except RequestError as failure:
            spent = prompt + limit if failure.is_billed else 0
            raise
        finally:
            usage["tokens"] += spent
            with self._lock:
                self._spent, self._reserved = self._spent + spent, self._reserved - prompt - limit
                self._lock.notify_all()
        if reply.is_cut and limit < options.limit:
            raise self._over_budget()
        return reply

    def _reserve(self, prompt: int, limit: int) -> int:
        """Return the reply's limit, which is lower than asked if the budget has no more left."""
        budget = self.settings.budget
        with self._lock:
            self._lock.wait_for(lambda: not self._reserved or self._spent + self._reserved + prompt + limit <= budget)
            left = budget - self._spent - prompt
            if left < min(limit, _LEAST_LIMIT):
                raise self._over_budget()
            self._reserved += prompt + min(limit, left)
        return min(limit, left)

    def _over_budget(self) -> InputError:
        self.count(over_budget=1)
        return InputError(
            f"{self.name} has spent {self._spent:,} of its budget of {self.settings.budget:,} tokens, counting "
            "requests that timed out, and the rest will not pay for another reply. To allow more, add a setting such "
            f"as budget={10 * self.settings.budget} to the model's name, after ? or &."
        )

    def _wait_for_turn(self, wait: float, stop: threading.Event) -> None:
        _pause(wait, stop)
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next_request)
            self._next_request = start + 60 / self.settings.rpm
        _pause(start - now, stop)


def _pause(seconds: float, stop: threading.Event) -> None:
    with expected_wait(seconds):
        if stop.wait(seconds):
            raise InterruptedError


def _overlap(jobs: Sequence[Callable[[], None]], at_once: int, stop: threading.Event) -> None:
    """Run the jobs, and raise the first error once those under way have ended, since they are paid for.

    Python waits at exit for an executor's threads, so with a hung server Ctrl-C would take minutes. These are daemons.
    """
    waiting, errors = iter(jobs), list[Exception]()

    def work(done: threading.Event) -> None:
        try:
            while not stop.is_set() and (job := next(waiting, None)):
                job()
        except Exception as error:
            errors.append(error)
            stop.set()
        finally:
            done.set()

    workers = [threading.Event() for _ in jobs[:at_once]]
    try:
        for done in workers:
            threading.Thread(target=work, args=(done,), daemon=True).start()
        for done in workers:
            done.wait()
    except BaseException:
        stop.set()
        deadline = time.monotonic() + _GRACE_S
        for done in workers:
            done.wait(deadline - time.monotonic())
        raise
    if errors:
        raise errors[0]
