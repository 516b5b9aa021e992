"""Everything that contacts a remote: candidates, approval, proposals, push, revert and sync."""
