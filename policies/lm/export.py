"""Exports a language model so that other servers load it, and so that it writes legal orders there without the trie.

Training shapes only the logits that the trie leaves open, so the adapter writes nonsense without it. The export refits
the output layer by self-distillation: the policy answers under the trie, and the new layer learns to give those answers
from the same hidden states with no mask. The model runs once for each unit, and the fit is a small regression.
"""

import itertools
import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from peft import PeftModel
from safetensors.numpy import save
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, GenerationConfig

from ...conf.policies import LmConfig
from ...envs.board import WINTER, is_movement, is_retreats
from ...envs.bots import BOTS
from ...envs.engine.batch import Engine
from ...envs.press.phase import Phase, new_parleys
from ...envs.rng import Games, game_seeds
from ...envs.text.units import FORMATS, place_name
from ...envs.turns import Turns
from ..base import Weights
from .cache import new_cache
from .encoder import CLOSING, end_tokens, frame
from .exported import SEPARATOR, SETTINGS_FILE, ExportSettings, Prompt, play
from .files import to_files
from .hub import empty_model
from .model import LanguageModel
from .packing import ROOT, TokenTree
from .trie import Tokens

LEGAL_GOAL = 0.95
LONGEST_REPLY = 32  # tokens
_MARGIN = 0.01  # for positions unlike those of the fit
_GAMES, _TURNS_IN_A_ROUND, _TURNS_IN_A_TREE = 128, 144, 48
_RARE = math.log(0.01)  # the model is not run along a reply once it is less likely than this
_CAUTION = 12  # the weight of legality against imitation grows by this in each round
_SHARPNESS = 1.5  # multiplies the fitted logits, because most illegal replies are unlikely ones
_TRIE_WEIGHT, _WEIGHT_DECAY, _RIDGE, _STEPS = 0.1, 0.1, 0.03, 80
_PENALTY = 200  # taken from the logit of each token that no order has
_SYSTEM_SLOT = "<the instructions>"

logger = logging.getLogger(__name__)


class Lesson(NamedTuple):
    """How the policy answers one prompt. A *node* is the start of a reply, at which the model was run."""

    prompt: Prompt
    states: list[Tensor]  # by node
    allowed: list[list[int]]  # by node, the tokens that the trie allows next
    replies: dict[str, tuple[list[tuple[int, int]], float]]  # each reply's nodes and tokens, and its log-probability


class Head(NamedTuple):
    """The new rows of the output layer, and how they did on prompts that the fit had not seen."""

    tokens: list[int]
    weight: Tensor  # [tokens, width]
    constant: Tensor  # [width] whose product with any hidden state is about 1, since the layer may have no bias
    legal: Tensor  # [prompts] the probability of a legal reply
    agreement: Tensor  # [prompts] the probability that it shares with the policy: 1 minus their total variation


def export(
    config: LmConfig, weights: Weights, engine: Engine, folder: Path, temperature: float, most_turns: int, merge: bool
) -> ExportSettings:
    """Write the model, its tokenizer and its settings into a folder that exists."""
    model = LanguageModel(config)
    model.use(model.adapter(weights))
    encoder, dtype, tokenizer = model.encoder, model.dtype, model.encoder.tokenizer
    ends = end_tokens(tokenizer, encoder.architecture, encoder.folder)
    tokenizer.chat_template = chat_template(tokenizer, config.reasoning_tokens)
    # A place that no lesson names must keep its tokens, or the model could never write it.
    places = enumerate(engine.map.locations)
    names = (place_name(engine.map, place) if config.prompt in FORMATS else code for place, code in places)
    tokens = {token for name in names for token in encoder.line_tokens(f" {name}")[:-1]}
    lessons: list[Lesson] = []
    for number, turns in enumerate(_rounds(engine, most_turns)):
        known = len(lessons)
        lessons += _lessons(model, turns, temperature, ends[0])
        tokens.update(token for one in lessons[known:] for own in one.allowed for token in own)
        if number:
            head = _fit(model, lessons[:known], lessons[known:], sorted(tokens), _CAUTION * number, ends[0])
            logger.info("Fitted on %d units. %.1f%% of new replies are legal.", known, 100 * head.legal.mean())
            if head.legal.mean() - head.legal.std() / math.sqrt(len(head.legal)) >= LEGAL_GOAL + _MARGIN:
                break
    rank = _write_adapter(folder, model, weights, head)
    del model
    if merge:
        _merge(folder, encoder.folder, dtype)
    tokenizer.save_pretrained(folder)
    GenerationConfig(do_sample=True, eos_token_id=list(ends), max_new_tokens=LONGEST_REPLY).save_pretrained(folder)
    example = lessons[-1].prompt
    settings = ExportSettings(
        policy=encoder.config,
        map=engine.map.name,
        fog=engine.fog,
        temperature=temperature,
        lora_rank=None if merge else rank,
        units=known,
        held_out=len(head.legal),
        legal=float(head.legal.mean()),
        agreement=float(head.agreement.mean()),
        example=example.messages,
    )
    (folder / SETTINGS_FILE).write_text(settings.model_dump_json(indent=2), encoding="utf-8")
    return settings


def chat_template(tokenizer: Any, reasoning_tokens: int | None) -> str:
    """A template that gives the model's own chat format, with the text after SEPARATOR as the start of its answer."""
    before, after = frame(tokenizer, _SYSTEM_SLOT, reasoning_tokens)
    first = "" if tokenizer.chat_template else tokenizer.decode(tokenizer.encode(""))  # any token that begins a text
    start, _, middle = before.partition(_SYSTEM_SLOT)
    texts = SEPARATOR, first + start, middle, f"{after}{CLOSING}\n\n" if reasoning_tokens else after
    separator, start, middle, after = (json.dumps(text, ensure_ascii=False) for text in texts)
    return (
        f"{{% set parts = messages[-1]['content'].rpartition({separator}) %}}"
        "{% set parts = parts if parts[1] else parts[::-1] %}"  # without it, all of the text is the user's
        "{% set system = messages[0]['content'] if messages[0]['role'] == 'system' else '' %}"
        f"{{{{ {start} + system + {middle} + parts[0] + {after} + parts[2] }}}}"
    )


def _rounds(engine: Engine, most_turns: int) -> Iterator[Turns]:
    """Two or more batches of random turns from a bot's games. A sixth of each are retreats, and a third are winters.

    Those phases have few units and words of their own, so they are learnt last. A test with few would miss that.
    """
    boards, seen = engine.reset(game_seeds(_GAMES, Games.DEMONSTRATIONS)), []
    while len(boards := boards.take(np.flatnonzero(~boards["done"]))):
        seen.append(boards.copy())
        everyone = np.ones((len(boards), len(engine.map.powers)), bool)
        Phase(engine, boards, new_parleys(len(boards))).play([(BOTS["dumbbot_plus"], everyone)])
    _, turns = engine.turns(np.concatenate(seen))
    order = np.random.default_rng(0).permutation(len(turns))
    phase, count = turns.views["phase"][turns.view_index[order]], max(most_turns // _TURNS_IN_A_ROUND, 2)
    kinds = (is_retreats(phase), 6), (phase == WINTER, 3), (is_movement(phase), 2)
    for parts in zip(*(np.array_split(order[kind][: most_turns // part], count) for kind, part in kinds), strict=True):
        yield turns.take(np.concatenate(parts))


def _lessons(model: LanguageModel, turns: Turns, temperature: float, end: int) -> list[Lesson]:
    """Play the turns with the policy."""
    lessons: list[Lesson] = []
    random = np.random.default_rng(turns.seed.tolist())

    def ask(prompts: Sequence[Prompt]) -> list[str]:
        lessons.extend(new := _explore(model, tree, cache, states, prompts, temperature, end))
        noisy = ({text: score + random.gumbel() for text, (_, score) in one.replies.items()} for one in new)
        return [max(scores, key=scores.__getitem__) for scores in noisy]

    for index in np.array_split(np.arange(len(turns)), math.ceil(len(turns) / _TURNS_IN_A_TREE)):
        tree, cache, states = TokenTree(), new_cache(), list[Tensor]()
        play(model.encoder.config, turns.take(index), ask)
    return lessons


@torch.no_grad()
def _explore(
    model: LanguageModel,
    tree: TokenTree,
    cache: Any,
    states: list[Tensor],
    prompts: Sequence[Prompt],
    temperature: float,
    end: int,
) -> list[Lesson]:
    """Follow each prompt's likely replies and its short ones, which are the safest, one token in each pass."""
    lessons = [Lesson(prompt, [], [], {}) for prompt in prompts]
    branches: list[tuple[Lesson, int, dict[Tokens, str], list[tuple[int, int]], float]] = []
    for lesson in lessons:
        tokens = model.encoder.tokenizer.apply_chat_template(lesson.prompt.messages, return_dict=False)
        lines = {model.encoder.line_tokens(text): text for text in lesson.prompt.replies}
        branches.append((lesson, tree.extend(ROOT, tokens), lines, [], 0.0))
    shortest = {id(lesson): min(map(len, lines)) for lesson, _, lines, _, _ in branches}
    while branches:
        if len(states) < len(tree):
            states += model.hidden(tree, cache, len(states))
        grown, branches = branches, []
        for lesson, node, lines, path, log_prob in grown:
            depth, place = len(path), len(lesson.states)
            allowed = sorted({line[depth] for line in lines})
            scores = (model.logits(states[node][None], [allowed]) / temperature).log_softmax(0) + log_prob
            lesson.states.append(states[node].to(torch.float32, copy=True))
            lesson.allowed.append([])
            for token, score in zip(allowed, scores.tolist(), strict=True):
                rest = {line: text for line, text in lines.items() if line[depth] == token}
                is_last = (length := min(map(len, rest))) == depth + 1
                lesson.allowed[-1].append(end if is_last else token)  # the reply ends where the policy ends its line
                if is_last:
                    lesson.replies[min(rest.values())] = [*path, (place, end)], score
                elif score > _RARE or length <= shortest[id(lesson)] + 1:
                    branches.append((lesson, tree.extend(node, [token]), rest, [*path, (place, token)], score))
    return lessons


class _Batch:
    """Lessons as tensors. A *step* is one token of a reply, and `tokens` are the columns of the logits."""

    def __init__(self, model: LanguageModel, lessons: Sequence[Lesson], tokens: Sequence[int]) -> None:
        column = {token: place for place, token in enumerate(tokens)}
        starts = itertools.accumulate((len(one.states) for one in lessons), initial=0)
        numbered = enumerate(zip(lessons, starts, strict=False))
        replies = [(number, start, *reply) for number, (one, start) in numbered for reply in one.replies.values()]
        steps = [
            (at, start + node, column[token]) for at, (_, start, path, _) in enumerate(replies) for node, token in path
        ]
        self.states = torch.stack([state for one in lessons for state in one.states])
        self.is_allowed = self.states.new_tensor(
            np.array([np.isin(tokens, own) for one in lessons for own in one.allowed])
        )
        self.policy = self.states.new_tensor([score for *_, score in replies]).exp()  # [replies]
        self._prompt = model.indices([number for number, *_ in replies])
        self._reply, self._node, self._column = model.indices(np.array(steps)).T
        self.prompts = len(lessons)

    def by_reply(self, log_probs: Tensor) -> Tensor:
        """[replies] log-probabilities, from those of the [nodes, tokens]."""
        return torch.zeros_like(self.policy).index_add(0, self._reply, log_probs[self._node, self._column])

    def by_prompt(self, values: Tensor) -> Tensor:
        """[prompts] sums of the [replies] values."""
        return values.new_zeros(self.prompts).index_add(0, self._prompt, values)


def _fit(
    model: LanguageModel, taught: list[Lesson], held_out: list[Lesson], tokens: list[int], caution: float, end: int
) -> Head:
    """Maximise the likelihood of the policy's replies, plus `caution` times the log-probability of a legal reply.

    The second term moves the model away from orders that it can begin and cannot finish, such as a support of a unit
    that the prompt does not show.
    """
    batch, test = _Batch(model, taught, tokens), _Batch(model, held_out, tokens)
    newline = model.encoder.line_tokens("A")[-1]
    start = model.head.weight[[newline if token == end else token for token in tokens]].float()
    bias = 0 if model.head.bias is None else model.head.bias[tokens].float()
    variances, axes = torch.linalg.eigh(batch.states.T @ batch.states / len(batch.states))
    whiten = axes / (variances + _RIDGE * variances.mean()).sqrt()  # a few directions of a hidden state dwarf the rest
    scale, change = start.new_ones((), requires_grad=True), torch.zeros_like(start, requires_grad=True)

    def weight() -> Tensor:
        rows = scale * start + change @ whiten.T
        return rows - rows.mean(dim=0)  # a server's 16 bits would round large logits coarsely

    def log_probs(batch: _Batch) -> Tensor:
        return model.rescale(batch.states @ weight().T + bias).log_softmax(dim=1)

    def loss() -> Tensor:
        optimiser.zero_grad()
        replies = batch.by_reply(nodes := log_probs(batch))
        legal, in_trie = batch.by_prompt(replies.exp()), (nodes.exp() * batch.is_allowed).sum(dim=1)
        total = (batch.policy * replies).sum() + caution * (_log(legal).sum() + _TRIE_WEIGHT * _log(in_trie).sum())
        mean: Tensor = (_WEIGHT_DECAY * change.square().sum() - total) / batch.prompts
        torch.autograd.backward(mean)
        return mean.detach()

    optimiser: Any = torch.optim.LBFGS([scale, change], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe")
    optimiser.step(loss)
    with torch.no_grad():
        scale *= _SHARPNESS
        change *= _SHARPNESS
        probs = test.by_reply(log_probs(test)).exp()
        constant = axes @ (batch.states.mean(dim=0) @ axes / (variances + 0.01 * variances.mean()))  # ridge regression
        return Head(tokens, weight(), constant, test.by_prompt(probs), test.by_prompt(probs.minimum(test.policy)))


def _log(probs: Tensor) -> Tensor:
    return (probs + 1e-9).log()


def _write_adapter(folder: Path, model: LanguageModel, weights: Weights, head: Head) -> int:
    """Write the member's LoRA with one more, on the output layer. Return that one's rank.

    It has one rank for each token of the orders, and a last one that lowers all other tokens.
    """
    empty, rank = empty_model(model.config, model.encoder.folder), len(head.tokens) + 1
    name = next(name for name, module in empty.named_modules() if module is empty.get_output_embeddings())
    down = torch.cat([head.weight - model.head.weight[head.tokens], head.constant[None]]).cpu().numpy()
    up = np.zeros((len(model.head.weight), rank), np.float32)
    up[:, -1] = -_PENALTY
    up[head.tokens] = np.eye(rank - 1, rank)
    lora = {key: np.ascontiguousarray(array) for key, array in weights.items() if ".lora_" in key}
    lora |= {f"base_model.model.{name}.lora_A.weight": down, f"base_model.model.{name}.lora_B.weight": up}
    settings = json.loads(to_files(model.config, weights)["adapter_config.json"])
    settings["target_modules"].append(name)
    for key in ("rank_pattern", "alpha_pattern"):
        settings.setdefault(key, {})[name] = rank
    (folder / "adapter_config.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")
    (folder / "adapter_model.safetensors").write_bytes(save(lora, {"format": "pt"}))
    return max(rank, model.config.lora_rank)


def _merge(folder: Path, base_folder: Path, dtype: torch.dtype) -> None:
    """Replace the folder's adapter with a whole model, whose output layer is not tied to its embeddings."""
    base = AutoModelForCausalLM.from_pretrained(base_folder, dtype=dtype)
    head = base.get_output_embeddings()
    head.weight = nn.Parameter(head.weight.detach().clone())
    base.config.tie_word_embeddings = base.config.get_text_config().tie_word_embeddings = False
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT corrects it for GPT-2's layers
        merged = PeftModel.from_pretrained(base, folder).merge_and_unload()
    for file in folder.glob("adapter_*"):
        file.unlink()
    merged.save_pretrained(folder)
