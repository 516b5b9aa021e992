"""All git subprocesses. Other packages call typed functions and never build git arguments."""
