"""Hard gates for AI agents that maintain a git-backed Markdown wiki."""
