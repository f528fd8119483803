"""The master: one state machine for every backend, and the loop that drives it."""
