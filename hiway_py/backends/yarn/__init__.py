"""Runs on Hadoop YARN."""
