"""Scientific workflows on Hadoop YARN. The public interface is `hiway_py.api`."""

__version__ = "0.1.0"

# For our own programs. A large graph lives long and makes little garbage, so with Python's usual
# thresholds most of the time would go into looking for it.
GC_THRESHOLDS = (50_000, 20, 100)
