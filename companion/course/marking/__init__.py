"""Marking saved notebooks, for `kernel-review grade`. Saved outputs earn no marks.

`statements` reads a notebook's code, and `answers` picks out the statements that each answer
needs. `worker` runs those in a process that `supervisor` watches, and marks them by `scale`.
`sheet` puts one learner's marks together.
"""
