"""Blends rival guesses at a log runtime by how well each has done lately."""

from math import exp, sumprod

from hiway_provenance.estimates.trend import KEPT, MEMORY

# What a perfect guess is charged, as a share of the runtime. Guesses that jump at a single sample
# pay more, so that they lose a tie.
STEADY = 0.001
JUMPY = 0.002


class Panel:
    __slots__ = ("_charges", "_losses", "_rounds", "_weights")

    def __init__(self, charges: tuple[float, ...]) -> None:
        self._charges = charges
        self._rounds = 0
        self._losses = [0.0] * len(charges)
        self._weights = [1.0 / len(charges)] * len(charges)

    def blend(self, guesses: tuple[float, ...]) -> float:
        return sumprod(guesses, self._weights)

    def score(self, guesses: tuple[float, ...], actual: float, reach: float) -> None:
        # An outlier far beyond all guesses would add so much to every loss that they look alike.
        seconds = exp(min(max(actual, min(guesses) - reach), max(guesses) + reach))
        self._losses = losses = [
            KEPT * loss + abs(exp(guess) - seconds) + charge * seconds
            for loss, guess, charge in zip(self._losses, guesses, self._charges, strict=True)
        ]
        # The likelihood of n Laplace errors of unknown scale is (their absolute sum) ** -n.
        self._rounds = rounds = min(self._rounds + 1, MEMORY)
        least = min(losses)
        likelihoods = [(least / loss) ** rounds for loss in losses]
        total = sum(likelihoods)
        self._weights = [likelihood / total for likelihood in likelihoods]
