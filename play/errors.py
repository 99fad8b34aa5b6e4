"""The error for a request that the game server refuses."""

from http import HTTPStatus


class RefusalError(Exception):
    """Nothing has changed. Its message names the cause and the remedy."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
