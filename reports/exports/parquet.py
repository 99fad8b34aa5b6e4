"""`metrics.parquet`: a row for each update, with nested fields as columns such as `member_rewards.member-0`.

The columns `run` and `seed` let the files of many runs be read as one table.
"""

import io
import itertools
from collections.abc import Iterable, Mapping

import pyarrow
import pyarrow.parquet

from ...conf.trees import flatten
from ...store.documents import Document
from ...store.run import RunFolder

PARQUET = "metrics.parquet"
_ROWS_AT_ONCE = 2048  # as dictionaries, which take ten times the memory of columns


def write_parquet(run: RunFolder) -> None:
    constants = {"run": run.path.name, "seed": (run.manifest() or {}).get("seed")}
    run.write_bytes(PARQUET, parquet_of([(constants, run.metric_rows())]))


def parquet_of(runs: Iterable[tuple[Mapping[str, object], Iterable[Document]]]) -> bytes:
    """One Parquet table of several runs, each given as its constant columns and its rows of metrics."""
    rows = ({**_text(constants), **dict(flatten(row))} for constants, own in runs for row in own)
    tables, file = [pyarrow.table({})], io.BytesIO()
    while part := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        names = dict.fromkeys(name for row in part for name in row)
        tables.append(pyarrow.table({name: [row.get(name) for row in part] for name in names}))
    pyarrow.parquet.write_table(pyarrow.concat_tables(tables, promote_options="permissive"), file)
    return file.getvalue()


def _text(values: Mapping[str, object]) -> dict[str, object]:
    """A folder's name may hold bytes that are not UTF-8, and Parquet's text may not."""
    return {key: one.encode(errors="replace").decode() if isinstance(one, str) else one for key, one in values.items()}
