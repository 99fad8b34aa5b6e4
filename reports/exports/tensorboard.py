"""A TensorBoard event file. It goes through the store, since TensorBoard's own writers cannot append on S3."""

import struct
import time

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

from ...conf.trees import flatten
from ...store.documents import Document
from ...store.run import LOGS, RunFolder

EVENTS = "events.out.tfevents.detente"


def scalars(row: Document) -> dict[str, float]:
    """A row's numbers by tag, except those that would add a new series for every snapshot."""
    values = ((name, value) for name, value in flatten(row) if isinstance(value, int | float))
    return {name.replace(".", "/", 1): value for name, value in values if ".v" not in name}


def rewrite(run: RunFolder) -> None:
    """Write the file anew from the metrics, with times as though the run had never paused."""
    rows = run.metrics()
    began = time.time() - (rows[-1]["seconds"] if rows else 0)
    events = [
        Event(wall_time=began, file_version="brain.Event:2"),
        *(_event(row, began + row["seconds"]) for row in rows),
    ]
    run.write_bytes(f"{LOGS}/{EVENTS}", b"".join(map(_record, events)))


def append(run: RunFolder, row: Document) -> None:
    run.append_log(EVENTS, _record(_event(row, time.time())))


def _event(row: Document, when: float) -> Event:
    values = [{"tag": tag, "simple_value": value} for tag, value in scalars(row).items()]
    return Event(wall_time=when, step=row["update"], summary={"value": values})


def _record(event: Event) -> bytes:
    """A TFRecord: the length and the data, each followed by its checksum."""
    data = event.SerializeToString()
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(data)), data))
