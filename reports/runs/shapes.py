"""What a report needs of each stored document. One that lacks it counts as damaged, like one that is not JSON."""

import json
import logging
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError

from ...conf.game import EnvConfig, RewardConfig
from ...conf.origin import Origin
from ...league.ratings import Rating
from ...league.results import Interval
from ...store.documents import Document
from ...store.errors import DamageError, StoreError
from ...store.run import MANIFEST, RunFolder

Figure = TypeVar("Figure")

logger = logging.getLogger(__name__)


class _Seeded(BaseModel):
    seed: int


class _Named(BaseModel):
    name: str


class _Population(BaseModel):
    size: int


class _League(BaseModel):
    anchors: list[str]


class _Config(BaseModel):
    run: _Seeded
    env: EnvConfig
    reward: RewardConfig
    policy: _Named
    algo: _Named
    population: _Population
    league: _League


class _Resume(BaseModel):
    update: int
    changes: dict[str, tuple[Any, Any]] = {}


class _Manifest(_Seeded, Origin):
    created: str
    notes: str
    config: _Config
    resumes: list[_Resume] = []


class _Figures(BaseModel, Generic[Figure]):
    solo: Figure
    most_centers: Figure
    survived: Figure
    defeated: Figure
    mean_centers: Figure
    sum_of_squares: Figure


class _OfPower(BaseModel):
    games: int
    sum_of_squares: float
    interval: Interval


class _Result(_Figures[float]):
    games: int = Field(gt=0)
    intervals: _Figures[Interval]
    by_power: dict[str, _OfPower]


class _Rated(BaseModel):
    rating: Rating
    results: dict[str, _Result] = Field(min_length=1)


class Final(_Rated):
    agent: str
    update: int


class _Gate(BaseModel):
    candidate: str


class Evaluation(BaseModel):
    update: int
    snapshots: dict[Annotated[str, Field(pattern=r"\.v[0-9]+$")], _Rated]
    gate: _Gate


class Champion(BaseModel):
    member: str
    update: int
    rating: float | None = None


class _Opening(BaseModel):
    orders: list[str]
    share: float


class _PassRates(BaseModel):
    pass_rate: float
    random_pass_rate: float


class _Puzzle(_PassRates):
    task: str
    interval: Interval


class _Puzzles(_PassRates):
    attempts: int
    puzzles: dict[str, _Puzzle]


class _Style(BaseModel):
    orders: dict[str, float]
    attacks: float
    targets: dict[str, dict[str, float]]


class Portrait(BaseModel):
    update: int
    temperature: float
    agent: str
    attempts: int
    openings: dict[str, dict[str, list[_Opening]]] = Field(min_length=1)
    styles: dict[str, _Style] = {}
    puzzles: _Puzzles
    cross_play: list[list[float]] = []


class _Answer(BaseModel):
    reward: float
    texts: list[tuple[str, str]]
    orders: list[tuple[str, float]]


class SampleGroup(BaseModel):
    update: int
    member: str
    power: str
    phase: str
    answers: list[_Answer] = Field(min_length=1)


def manifest_of(folder: RunFolder) -> Document | None:
    return _checked(folder, MANIFEST, folder.manifest(), _Manifest)


def read_or_leave_out(folder: RunFolder, name: str, shape: type[BaseModel]) -> Document | None:
    """A document that the report can do without. If it is damaged, that is logged and the result is None."""
    try:
        return _checked(folder, name, folder.read_json(name), shape)
    except StoreError as error:
        logger.warning("%s The report leaves it out.", error)
        return None


def _checked(folder: RunFolder, name: str, document: Document | None, shape: type[BaseModel]) -> Document | None:
    if document is not None:
        try:  # as JSON, where strict checks still take a list for a tuple
            shape.model_validate_json(
                json.dumps(document, ensure_ascii=False).encode(errors="replace"), strict=True, extra="ignore"
            )
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise DamageError(f"{folder.path / name} is damaged: {where!r} is missing or has a wrong value.") from error
    return document
