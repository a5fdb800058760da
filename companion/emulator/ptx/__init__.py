"""From PTX's text to routines that the machine can run."""
