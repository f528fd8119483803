"""Which attempts of a run the forecast learns from."""

from types import SimpleNamespace

import pytest

from hiway_provenance.estimates import Estimates
from hiway_provenance.records import Report, Usage
from hiway_py.master.learning import Learner
from hiway_schedulers import Attempt, Forecast


@pytest.mark.parametrize(("long_s", "learned"), [(10.0, 350), (0.002, 92)])
def test_only_a_type_that_is_brief_as_a_whole_is_thinned_early(long_s, learned):
    """Leaving out just its brief tasks would make a type look slower than it is."""
    learner = Learner(Forecast(Estimates()))
    task, worker = SimpleNamespace(type="f", input_bytes=0), SimpleNamespace(node="n")
    for number in range(350):
        report = Report("succeeded", Usage(run_s=0.001 if number % 2 else long_s))
        learner.succeeded(Attempt(number, task, worker, 0.0), report)
    assert learner.forecast.estimates.runtime("f").samples == learned
