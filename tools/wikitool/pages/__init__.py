"""Changes to pages: edits, merges, the index, the log and restores."""
