"""What estimates are learned from."""

from msgspec import Struct

# Shorter durations count as this one, so that each has a logarithm and a reciprocal.
SHORTEST_S = 0.001


class Sample(Struct, frozen=True, array_like=True):
    """One successful attempt."""

    type: str
    node: str
    input_bytes: int | None
    run_s: float
    peak_memory_bytes: int = 0  # 0 if it was not measured.
    output_bytes: int = 0
    fetched_bytes: int = 0
    stage_in_s: float = 0.0
