"""The records of runs, and what can be learned from them."""
