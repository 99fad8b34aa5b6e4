"""`metrics.parquet`: a row for each update, with nested fields as columns such as `member_rewards.member-0`."""

import io

import pyarrow
import pyarrow.parquet

from ...conf.load import flatten
from ...store.run import RunFolder

PARQUET = "metrics.parquet"


def write_parquet(run: RunFolder) -> None:
    rows, file = [dict(flatten(row)) for row in run.metrics()], io.BytesIO()
    names = dict.fromkeys(name for row in rows for name in row)
    pyarrow.parquet.write_table(pyarrow.table({name: [row.get(name) for row in rows] for name in names}), file)
    run.write_bytes(PARQUET, file.getvalue())
