"""The dispatch loop, as llama.cpp has had it since pull request 22468, in our own code.

Lesson 04 computes its diff from this and `history.py`, and learners answer with its line numbers.
"""

from companion.graph.walk import Walk


def try_fuse(walk: Walk, i: int) -> int:
    """Launch the first pattern that fits. Gives how many further nodes to skip."""
    if not walk.fuses:
        return 0
    for pattern in walk.patterns:
        if count := walk.match(i, pattern):
            walk.launch(i, count, pattern)
            return count - 1
    return 0


def merged(walk: Walk) -> None:
    i = 0
    while i < len(walk.nodes):
        if walk.nodes[i].is_free:
            i += 1
            continue
        if skipped := try_fuse(walk, i):
            i += skipped + 1
            continue
        walk.launch(i)
        i += 1
