"""A trie of legal orders or messages as a Lark grammar over token ids, which holds vLLM to the learner's allowed sets.

A grammar over text would let one order come out under many tokenisations.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..envs.turns import quota_after
from ..policies.lm.trie import Line, Tokens, Trie


def lark_grammar(trie: Trie) -> str:
    """One rule for each row and what remains of the quota there, and for each shared rest. The trie must have a row."""
    rules, quotas = [f"start: {_rule(0, trie.quota)}"], {trie.quota}
    rests: dict[int, str] = {}

    def any_of(lines: Sequence[Line]) -> str:
        by_rest: dict[str, list[Tokens]] = defaultdict(list)
        for line in lines:
            if line.then and id(line.then) not in rests:
                rests[id(line.then)] = name = f"rest{len(rests)}"
                rules.append(f"{name}: {any_of(line.then)}")
            by_rest[f" {rests[id(line.then)]}" if line.then else ""].append(line.tokens)
        ways = [_any_of(tuple(tokens)) + rest for rest, tokens in by_rest.items()]
        return ways[0] if len(ways) == 1 else f"({' | '.join(ways)})"

    for row in range(len(trie.rows)):
        reached: set[int] = set()
        for quota in sorted(quotas):
            leaving: dict[int, list[Line]] = defaultdict(list)
            for line in trie.open_lines(row, quota):
                leaving[int(quota_after(line.order, quota))].append(line)
            is_last = row + 1 == len(trie.rows)
            ways = [any_of(lines) + ("" if is_last else f" {_rule(row + 1, left)}") for left, lines in leaving.items()]
            note, any_way = "".join(f"<[{token}]> " for token in trie.note(row)), " | ".join(ways)
            rules.append(f"{_rule(row, quota)}: {f'{note}({any_way})' if note else any_way}")
            reached.update(leaving)
        quotas = reached
    return "\n".join(rules)


def _rule(row: int, quota: int) -> str:
    return f"row{row}_{'owes' if quota < 0 else 'has'}{abs(quota)}"


@functools.lru_cache(maxsize=1 << 12)
def _any_of(lines: tuple[Tokens, ...]) -> str:
    return _factored(lines)


def _factored(lines: Iterable[Tokens]) -> str:
    """Shared prefixes are written once: a convoying fleet has hundreds of orders, and the parser limits its items."""
    rests: dict[int, list[Tokens]] = defaultdict(list)
    for tokens in lines:
        rests[tokens[0]].append(tokens[1:])
    ways = [f"<[{token}]>" if rest == [()] else f"<[{token}]> {_factored(rest)}" for token, rest in rests.items()]
    return ways[0] if len(ways) == 1 else f"({' | '.join(ways)})"
