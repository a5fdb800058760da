"""The work behind each `kernel-review` command."""
