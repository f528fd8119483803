"""A real Hadoop cluster on this machine's loopback addresses."""

from hiway_py.backends.yarn.embedded.cluster import Cluster

__all__ = ["Cluster"]
