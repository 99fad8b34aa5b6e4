"""`metrics.parquet`: a row for each update, with nested fields as columns such as `member_rewards.member-0`.

The columns `run` and `seed` let the files of many runs be read as one table.
"""

import io
from collections.abc import Iterable, Mapping, Sequence

import pyarrow
import pyarrow.parquet

from ...conf.trees import flatten
from ...store.documents import Document
from ...store.run import RunFolder

PARQUET = "metrics.parquet"


def write_parquet(run: RunFolder) -> None:
    constants = {"run": run.path.name, "seed": (run.manifest() or {}).get("seed")}
    run.write_bytes(PARQUET, parquet_of([(constants, run.metrics())]))


def parquet_of(runs: Iterable[tuple[Mapping[str, object], Sequence[Document]]]) -> bytes:
    """One Parquet table of several runs, each given as its constant columns and its rows of metrics."""
    parts, file = [(_text(constants), own) for constants, own in runs], io.BytesIO()
    rows = [{**constants, **dict(flatten(row))} for constants, own in parts for row in own]
    names = dict.fromkeys(name for row in rows for name in row)
    pyarrow.parquet.write_table(pyarrow.table({name: [row.get(name) for row in rows] for name in names}), file)
    return file.getvalue()


def _text(values: Mapping[str, object]) -> dict[str, object]:
    """A folder's name may hold bytes that are not UTF-8, and Parquet's text may not."""
    return {key: one.encode(errors="replace").decode() if isinstance(one, str) else one for key, one in values.items()}
