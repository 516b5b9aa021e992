"""Full-text search over pages and sources."""
