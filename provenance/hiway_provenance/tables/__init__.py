"""A run as flat tables. `rows` says what they hold; `parquet` writes them, and needs pyarrow."""

VERSION = 1
