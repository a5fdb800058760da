"""From PTX's text to its statements, operands and source lines."""
