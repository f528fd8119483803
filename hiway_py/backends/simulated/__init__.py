"""The real master and schedulers on a virtual clock."""
