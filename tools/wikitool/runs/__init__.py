"""The stall engine, which does no I/O, and the tracking of a run's calls."""
