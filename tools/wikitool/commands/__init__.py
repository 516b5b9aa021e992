"""The pipeline, and one module for each command: options, orchestration and output."""
