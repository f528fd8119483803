"""The `hiway` command."""
