"""Every request to S3, with retries and paging. Whatever fails becomes a StoreError, and never an empty answer."""

import functools
import io
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ..errors import StoreError
from ..folder import S3Path

ATTEMPTS = 8  # of each request, unless AWS_MAX_ATTEMPTS says otherwise
DOWNLOADS = 3  # botocore does not retry a body that breaks off
PAGE = 1000
TRANSFER = TransferConfig(preferred_transfer_client="classic")  # the other would not call `before_writes`
REMEDY = "Check the bucket's name, the network, AWS_ENDPOINT_URL and your AWS credentials."

_session_lock = threading.Lock()  # a session is not thread-safe, though its clients are


@dataclass(frozen=True)
class Object:
    data: bytes
    etag: str
    metadata: Mapping[str, str]


class Objects:
    """The objects under one prefix, named by the rest of their keys."""

    def __init__(self, path: S3Path, timeout: float = 30) -> None:
        self.path = path
        retries: dict[str, Any] = {"mode": "standard"}
        if "AWS_MAX_ATTEMPTS" not in os.environ:
            retries["total_max_attempts"] = ATTEMPTS
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            with _session_lock:
                config = Config(retries=retries, connect_timeout=5, read_timeout=timeout)
                self._client = _session(settings).client("s3", config=config)
        except (BotoCoreError, ValueError) as error:
            raise StoreError(f"Cannot use {path}, because the AWS settings are wrong: {error}") from error

    def before_writes(self, check: Callable[[], None]) -> None:
        """Call `check` before each request that changes something: each retry, and each part of a large file."""

        def guard(request: Any, **_: object) -> None:
            if request.method not in ("GET", "HEAD"):
                check()

        self._client.meta.events.register("before-send.s3", guard)

    def names(self, folder: str, *, deep: bool = False) -> list[str]:
        """What is directly inside the folder, or with `deep` every object below it."""
        prefix = f"{(self.path / folder).key}/".lstrip("/")
        request = {"Bucket": self.path.bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
        keys = set()
        with self._explained("list", folder):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(**request, PaginationConfig={"PageSize": PAGE}):
                keys |= {item["Key"] for item in page.get("Contents", []) if not item["Key"].endswith("/")}
                keys |= {item["Prefix"].removesuffix("/") for item in page.get("CommonPrefixes", [])}
        return sorted(key.removeprefix(prefix) for key in keys)

    def get(self, name: str) -> Object | None:
        with self._explained("read", name):
            downloads = 0
            while True:
                try:
                    answer = self._client.get_object(**self._at(name))
                except ClientError as error:
                    if _code(error) == "NoSuchKey":
                        return None
                    raise
                try:
                    metadata = {key.lower(): value for key, value in answer["Metadata"].items()}
                    return Object(answer["Body"].read(), answer["ETag"], metadata)
                except BotoCoreError:
                    if (downloads := downloads + 1) == DOWNLOADS:
                        raise

    def put(self, name: str, data: bytes, metadata: Mapping[str, str] | None = None) -> None:
        with self._explained("write", name):
            extra = {"Metadata": dict(metadata or {})}
            if len(data) < TRANSFER.multipart_threshold:
                self._client.put_object(**self._at(name), Body=data, **extra)
            else:
                self._client.upload_fileobj(io.BytesIO(data), **self._at(name), ExtraArgs=extra, Config=TRANSFER)

    def swap(self, name: str, data: bytes, etag: str | None) -> str | None:
        """Write only over the object with that ETag, or with None over nothing. Returns the new ETag, if it wrote."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._explained("write", name):
            try:
                return self._client.put_object(**self._at(name), Body=data, **condition)["ETag"]
            except ClientError as error:
                if _code(error) in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                    return None
                raise

    def copy(self, source: str, target: str) -> None:
        with self._explained("write", target):
            self._client.copy(self._at(source), **self._at(target), Config=TRANSFER)

    def delete(self, name: str) -> None:
        with self._explained("remove", name):
            self._client.delete_object(**self._at(name))

    def clear(self, folder: str) -> None:
        for name in self.names(folder, deep=True):
            self.delete(f"{folder}/{name}")

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self.path.bucket, "Key": (self.path / name).key}

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, Boto3Error, ClientError) as error:
            raise StoreError(f"Cannot {verb} {self.path / name}: {str(error).rstrip('.')}. {REMEDY}") from error


@functools.lru_cache(maxsize=1)
def _session(settings: frozenset[tuple[str, str]]) -> Any:
    """One session for each set of AWS variables, since a session keeps the credentials that it first found."""
    return boto3.Session()


def _code(error: ClientError) -> str | None:
    return error.response.get("Error", {}).get("Code")
