"""Scheduled jobs: the runner, and the limits across runs."""
