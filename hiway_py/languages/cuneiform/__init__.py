"""The Cuneiform 3 language."""
