"""A run in the formats of other tools, one module for each."""


class InexpressibleError(Exception):
    """The format has no way to describe this run."""
