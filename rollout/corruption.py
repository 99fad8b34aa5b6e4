"""Finds samples that would crash the learner or poison its weights."""

import numpy as np

from ..envs.board import Array
from ..envs.maps import load_map
from .legality import are_offered, checksums
from .samples import Samples


def drop_corrupt(samples: Samples, has_values: bool) -> Samples:
    """Keep only the sequences whose every turn is sound: one bad reward would spoil the advantages around it."""
    turn = samples.turn
    sizes = np.stack([turn["rows"], turn["choices"]])
    lines_up = sizes.sum(axis=1).tolist() == [len(samples.row), len(samples.log_prob)]
    lines_up &= len(samples.written) in (0, len(samples.log_prob)) and len(samples.briefings) in (0, len(turn))
    if (sizes < 0).any() or not lines_up:
        return Samples.empty(samples.map_name)
    bad = ~np.isfinite(turn["reward"]) | np.isinf(turn["value"]) | (has_values & np.isnan(turn["value"]))
    bad |= (turn["view"] < 0) | (turn["view"] >= len(samples.views))
    bad |= (turn["power"] < 0) | (turn["power"] >= len(load_map(samples.map_name).powers))
    is_probability = np.isfinite(samples.log_prob) & (samples.log_prob < 1e-4)
    bad[np.repeat(np.arange(len(turn)), turn["choices"])[~is_probability]] = True
    sound = samples.take(np.flatnonzero(~bad)) if bad.any() else samples
    is_doubtful = (sound.turn["rows"] > 0) & (sound.turn["checksum"] != checksums(sound.views, sound.turn, sound.row))
    if len(doubtful := np.flatnonzero(~bad)[is_doubtful]):
        bad[doubtful] = ~_were_offered(samples.take(doubtful))
    return samples.take(np.flatnonzero(~np.isin(turn["sequence"], turn["sequence"][bad]))) if bad.any() else samples


def _were_offered(samples: Samples) -> Array:
    """[turns] whether each has one legal order for each of its rows."""
    turns = samples.turns()
    sound: Array = np.diff(turns.first_row) == samples.turn["rows"]
    orders = np.zeros(len(turns.province), np.int32)
    orders[sound[turns.turn_of_row]] = samples.row["order"][samples.rows_of(np.flatnonzero(sound))]
    return sound & are_offered(turns, orders)
