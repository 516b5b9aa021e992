"""Infrastructure that every package uses: errors, configuration, paths, text and secrets."""
