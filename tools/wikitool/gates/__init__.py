"""The three gate decisions, and who may approve."""
