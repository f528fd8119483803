"""A location is an absolute local path or an `hdfs://` URI. Nothing in it is percent-encoded."""

import os

HDFS = "hdfs://"


def is_hdfs(location: str) -> bool:
    return location[: len(HDFS)].lower() == HDFS


def absolute(location: str, base: str) -> str:
    return location if is_hdfs(location) else os.path.join(base, location)


def base_name(location: str) -> str:
    return os.path.basename(os.path.normpath(location))
