"""All Markdown and YAML syntax."""
