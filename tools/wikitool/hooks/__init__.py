"""Hook events, hook installation and diagnostics, git's hooks and the shell guard."""
