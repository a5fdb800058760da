"""The dispatch loop before llama.cpp's pull request 22468, in our own code.

Each pattern has a branch inside the loop, which moves the index on by itself.
"""

from companion.graph import patterns
from companion.graph.walk import Walk


def before(walk: Walk) -> None:
    i = 0
    while i < len(walk.nodes):
        if walk.nodes[i].is_free:
            i += 1
            continue
        if walk.fuses:
            if walk.match(i, patterns.ROPE_SET_ROWS):
                walk.launch(i, 3, patterns.ROPE_SET_ROWS)
                i += 3
                continue
            if count := walk.match(i, patterns.MULTI_ADD):
                walk.launch(i, count, patterns.MULTI_ADD)
                i += count
                continue
            if count := walk.match(i, patterns.MULTI_MUL):
                walk.launch(i, count, patterns.MULTI_MUL)
                i += count
                continue
            if walk.match(i, patterns.BIASED_GLU):
                walk.launch(i, 5, patterns.BIASED_GLU)
                i += 5
                continue
            if walk.match(i, patterns.MATMUL_GLU):
                walk.launch(i, 3, patterns.MATMUL_GLU)
                i += 3
                continue
            if walk.match(i, patterns.MATMUL_ADD):
                walk.launch(i, 2, patterns.MATMUL_ADD)
                i += 2
                continue
            if walk.match(i, patterns.NORM_MUL_ADD):
                walk.launch(i, 3, patterns.NORM_MUL_ADD)
                i += 3
                continue
            if walk.match(i, patterns.NORM_MUL):
                walk.launch(i, 2, patterns.NORM_MUL)
                i += 2
                continue
            if walk.match(i, patterns.CONV_SILU):
                walk.launch(i, 2, patterns.CONV_SILU)
                i += 2
                continue
            if walk.match(i, patterns.UNARY_MUL):
                walk.launch(i, 2, patterns.UNARY_MUL)
                i += 2
                continue
            if walk.match(i, patterns.RELU_SQUARE):
                walk.launch(i, 2, patterns.RELU_SQUARE)
                i += 2
                continue
            if walk.match(i, patterns.SOFTCAP):
                walk.launch(i, 3, patterns.SOFTCAP)
                i += 3
                continue
        walk.launch(i)
        i += 1
