"""From a path or an `s3://` address to its folder."""

import os
import re

from .disk import Disk
from .errors import StoreError
from .folder import Folder, S3Path

Location = str | os.PathLike[str] | S3Path


def folder_at(location: Location) -> Folder:
    text = str(location) if isinstance(location, S3Path) else os.fspath(location)
    if "://" not in text and not text.lower().startswith("s3:/"):
        return Disk(text)
    if not (address := re.fullmatch(r"s3://([\w.-]+)(?:/+(.*))?", text, re.ASCII)):
        raise StoreError(f"{text} is neither the path of a folder nor an address of the form s3://BUCKET/PREFIX.")
    from .s3.bucket import Bucket  # boto3 is slow to import

    return Bucket(S3Path(address[1]) / (address[2] or ""))
