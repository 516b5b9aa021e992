"""Link resolution, the link graph, link rewriting and lint."""
