"""One adapter for each agent CLI, and the interpretation of their tool calls."""
