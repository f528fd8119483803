"""Scientific workflows on Hadoop YARN. The public interface is `hiway_py.api`."""

__version__ = "0.1.0"
