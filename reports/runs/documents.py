"""A run's evaluations as a reader wants them: a damaged one is left out with a warning."""

import logging

from ...store.documents import Document
from ...store.errors import DamageError
from ...store.run import RunFolder

logger = logging.getLogger(__name__)


def read_if_intact(folder: RunFolder, name: str) -> Document | None:
    try:
        return folder.read_json(name)
    except DamageError as error:
        logger.warning("%s The report leaves it out.", error)
        return None


def evaluations_of(folder: RunFolder, last_update: int) -> list[Document]:
    """The evaluations up to an update, in order."""
    files = [file for file in folder.names("evals") if file[:8].isdigit() and file.endswith(".json")]
    return list(
        filter(None, (read_if_intact(folder, f"evals/{file}") for file in files if int(file[:8]) <= last_update))
    )
