"""What a task will take, learned from the tasks before it."""

from hiway_provenance.estimates.estimate import Estimate
from hiway_provenance.estimates.estimator import Estimates
from hiway_provenance.estimates.sample import Sample
from hiway_provenance.estimates.wiener import Measurements

__all__ = ["Estimate", "Estimates", "Measurements", "Sample"]
