# %% [markdown] tags=["slide"]
"""
# 04 · Fusion dispatch

llama.cpp runs language models, and its GPU code saves time by **fusing**: doing several operations in one kernel. [Pull request 22468](https://github.com/ggml-org/llama.cpp/pull/22468) tidied the code that decides when to fuse. It touches 700 lines, and claims to change one thing. Nobody can check that by reading.

In this hour you will learn to:

- predict what a fusion gains, from bytes;
- list the conditions that make one safe;
- show by a test that a refactor changed no decision.

It builds on [00 · Start here](00-start-here.ipynb). If you get stuck, there is a [solved copy](solutions/04-fusion-dispatch.ipynb).
"""

# %%
import numpy as np
from IPython.display import display

from companion import Graph
from companion.course import check
from companion.course import fusion_dispatch as lesson

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

A model is first written down as a **graph**: a list of **nodes**, each of which applies one **op** to earlier **tensors** (arrays), its **operands**. Nothing runs yet. This graph is found in most language models. `rms_norm` divides each row by its root mean square, `w` weights the columns, and the **residual**, a result kept from an earlier layer, is added.

Unfused, each node is one launch, which reads its operands from memory and writes its result back.
"""

# %% tags=["slide"]
g = Graph()
x, residual = g.input("x", (512, 4096)), g.input("residual", (512, 4096))
y = g.rms_norm(x) * g.input("w", 4096) + residual

g.compile([y], fuse=False)

# %% [markdown] tags=["slide"]
"""
A fused kernel does all three to each value while it has it in hand, so the two **intermediate** results never reach memory. A run of ops that has such a kernel is a **pattern**. Choosing a kernel and launching it is a **dispatch**.
"""

# %% tags=["slide"]
g.compile([y], fuse=True)

# %% [markdown] tags=["slide"]
"""
Upstream had a branch for each pattern inside its main loop. The patch moves them all into one function. Here it is in our Python, where `walk` holds the nodes and the launches so far. `walk.match` gives the number of nodes from `i` on that a pattern can fuse, or 0. A node `is_free` if it is only a view, such as a reshape.

| Ours | Upstream's |
|:-|:-|
| `try_fuse` | `ggml_cuda_try_fuse`, whose branches we keep as an ordered list, the **table** |
| `walk.match` | `ggml_can_fuse`, and each pattern's own conditions |
| `walk.fuses` | True, unless the environment variable `GGML_CUDA_DISABLE_FUSION` forbids it |
"""

# %% tags=["slide"]
lesson.loop_diff()

# %% tags=["slide"]
lesson.try_fuse()

# %% [markdown]
"""
The one change that the author intends is to that variable. It used to disable fusion whenever it was set; now its value is read.

**Exercise 1.** On what you have seen so far: `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("fusion.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 9

Above, fusing cut seven large reads and writes to three. These ops are memory-bound, so that predicts a gain of 7 ÷ 3.

**Exercise 2.** `silu` is an **activation**: a simple function applied to each value. `a` and `b` are large arrays of one size. How many arrays of that size does `silu(a) * b` read and write, *unfused*?
"""

# %%
arrays_moved = 5  # SOLUTION
check("fusion.bytes", arrays_moved)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 12

Fusing saves launches as well as bytes. Here is `x + b0 + b1 + ...` on a GPU.

1. On large arrays, can a longer chain ever gain 3×?
2. With one row, where does the gain come from?
"""

# %% tags=["slide"]
lesson.explore_gain()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Only if the addends are small: n adds then move 2n arrays unfused, and 2 fused. With large ones it is 3n against n + 2.
2. From launches. The bytes hardly matter.
</details>

Now step through the loop. Each turn tries the table from the top, and the first pattern that fits wins. A **token** is one piece of text, and one row. `glu(a, b)` is a single op for `silu(a) * b`.

1. Move `norm_mul` to the top. Is any result wrong? What is lost?
2. Why does making node 1 an output stop the longer pattern?
3. What fuses for one token, and not for eight?
"""

# %% tags=["slide"]
lesson.explore_loop()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The short pattern hides the long one. Every value is still right, so no test of values can notice; there is just one more launch, and one more intermediate to write and read.
2. A fused kernel stores only its last node.
3. The patterns with a `matmul`. Their kernels multiply a single row by a matrix, which is what a model does as it writes text.
</details>

## Build · minute 21

**Exercise 3.** Write a matcher. You have a kernel for `rms_norm(x) * w`. It reads float32, takes any `w` that broadcasts to `x`'s shape, and stores only the product, which has that shape too. A graph may ask for something else. Return True if the kernel may replace two neighbouring nodes.

| A node has | Which is |
|:-|:-|
| `op` | A name, such as `"rms_norm"` or `"mul"` |
| `operands` | A tuple of nodes |
| `shape`, `dtype` | As in NumPy |
| `uses` | How often it appears as an operand in the whole graph |
| `is_output` | Whether the caller asked for it |

<details><summary>Hint 1: a question</summary>

The norm will never exist in memory. Who else might go looking for it?
</details>
<details><summary>Hint 2: the idea</summary>

The ops must be right, and connected. Nobody else may want the norm. And the kernel must be able to handle the shapes and types.
</details>
<details><summary>Hint 3: an outline</summary>

Join six conditions with `and`: the two ops; `first in second.operands`; `first.uses`; `first.is_output`; equal shapes; and the `dtype` of each of `second.operands`.
</details>
"""


# %%
def can_fuse(first, second):
    # BEGIN SOLUTION: raise NotImplementedError  # about 8 lines
    return (
        (first.op, second.op) == ("rms_norm", "mul")
        and first in second.operands
        and first.uses == 1
        and not first.is_output
        and first.shape == second.shape
        and all(operand.dtype == np.float32 for operand in second.operands)
    )
    # END SOLUTION


check("fusion.matcher", can_fuse)

# %% [markdown] tags=["solution"]
"""
**Why.** Neighbours need not be connected. An intermediate can be wanted in two ways, by a later node or by the caller, and `uses` sees only the first. The last two conditions are the kernel's limits: whatever it cannot do, its matcher must refuse.
"""

# %% [markdown]
"""
**Exercise 4.** Now review the refactor. `old(outputs, fuse)` and `new(outputs, fuse)` each give a loop's list of dispatches, and `lesson.random_graph(seed)` gives the outputs of a graph full of patterns and near misses. Write a test, with `assert`. It must accept the real refactor, and reject six that went wrong.

<details><summary>Hint 1: a question</summary>

You do not know the right dispatches for a random graph. Who does?
</details>
<details><summary>Hint 2: the idea</summary>

The old code is the specification. Compare the two lists on a hundred graphs, and do not forget the second argument.
</details>
<details><summary>Hint 3: an outline</summary>

```python
for seed in range(100):
    outputs = ...
    for fuse in ...:
        assert ... == ...
```
</details>
"""


# %%
def test_refactor(old, new):
    # BEGIN SOLUTION: raise NotImplementedError  # about 4 lines
    for seed in range(100):
        outputs = lesson.random_graph(seed)
        for fuse in True, False:
            assert old(outputs, fuse) == new(outputs, fuse), f"seed {seed}"
    # END SOLUTION


check("fusion.refactor", test_refactor)

# %% [markdown] tags=["solution"]
"""
**Why.** It compares decisions, not values: a reordered table, a lost pattern and an ignored flag all leave every value right. It also runs no kernel, so it needs no GPU. Such a test is as strong as its graphs, so check that they reach every pattern, and miss every one narrowly too.
"""

# %% [markdown]
"""
## Break · minute 33

That test shows that the loops agree, not that they are right. These five bugs are modelled on ones that llama.cpp has fixed.

| | Pattern | The bug |
|:-|:-|:-|
| A | `ssm_conv`, `silu` | It accepts any activation, and applies silu |
| B | `rms_norm`, `mul` | It crashes unless the norm is the left operand |
| C | `matmul`, `add` | It adds a bias of several rows to a one-row product, and computes only the first |
| D | `scale`, `tanh`, `scale` | It fuses only when its result is an output |
| E | `matmul`, `matmul`, `glu` | It lets its result share memory with the row that it multiplies |
"""

# %% [markdown]
"""
E can happen because memory is **reused**: an intermediate may take over the buffer of an earlier one of the same size, after its last reader. (Inputs and outputs keep their own.) Unfused, both matmuls have finished with their row before the glu writes. Fused, one kernel overwrites the row while it is still reading it.
"""

# %% [markdown]
"""
**Exercise 5.** Reproduce each bug: list tensors whose graphs expose them. You have `+`, `*`, `@`, `g.relu(t)`, `g.tanh(t)`, `g.rms_norm(t)`, `g.scale(t, 2)`, `g.glu(a, b)`, and `g.ssm_conv(rows, taps)`, which slides the short filter `taps` down each column. To see what the right code does, try `g.compile([tensor])`.

<details><summary>Hint 1: a question</summary>

For each pattern, write the test that its author would have written. What one thing must you change?
</details>
<details><summary>Hint 2: the idea</summary>

For E, an input's memory is never reused, and an output gets its own. So both the multiplied row and the glu must be intermediates.
</details>
<details><summary>Hint 3: an outline</summary>

A: `g.relu` of a convolution. B: the norm on the right. C: `row @ weights`, plus `rows`. D: the pattern, plus 1. E: with `h = g.tanh(row)`, the glu of two products of `h`, plus 1.
</details>
"""

# %%
g = Graph()
n = 1100
row, rows, taps = g.input("row", (1, n)), g.input("rows", (4, n)), g.input("taps", (2, n))
weights = g.constant(np.random.default_rng(0).normal(size=(n, n)), np.float32)

tests = [
    # BEGIN SOLUTION: # your cases here
    g.relu(g.ssm_conv(rows, taps)),
    rows * g.rms_norm(rows),
    row @ weights + rows,
    g.scale(g.tanh(g.scale(rows, 0.5)), 2) + 1,
    g.glu((h := g.tanh(row)) @ weights, h @ weights) + 1,
    # END SOLUTION
]
check("fusion.break", tests)

# %% [markdown] tags=["solution"]
"""
**Why.** Each is one step from the pattern's friendly test: another op, the other order, another shape, something after it, something before it. E needs both, and also a row long enough that the kernel writes its first columns before it has computed the last.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 43

The old and new loops launch the same kernels, so there is nothing to time between them. But do the kernels earn their conditions? We time the norm, `silu(a) * b` and one token's `x @ W + b` on arrays of 64 MB or more, and the norm on a single row. Which will gain nothing?
"""

# %% tags=["slide"]
lesson.plot_gain()

# %% [markdown] tags=["slide"]
"""
On large arrays, bytes predict the gain well. A matrix product must read its whole matrix either way, so fusing one small add saves almost nothing. On one row, bytes are the wrong count: the time goes on launching, and on the CPU mostly on checking the arguments in Python, which both sides pay for.

When a benchmark claims to beat PyTorch, ask which PyTorch. Run op by op, it pays for the intermediates. `torch.compile` fuses them too, and then both sides move the same bytes.
"""

# %% tags=["slide"]
lesson.plot_rivals()

# %% [markdown] tags=["slide"]
"""
## Review · minute 47

Here is the one line that changes behaviour, in its three versions: before, in the author's first draft, and as merged. Each says whether fusion is *disabled*. C's `atoi` gives the integer at the start of a string, or 0 if there is none.
"""

# %% tags=["slide"]
lesson.flag_readings()

# %% [markdown]
"""
**Exercise 6.** For each version, list which of `"0"`, `"2"` and `"true"` disable fusion. A list may be empty.
"""

# %%
before = ["0", "2", "true"]  # SOLUTION
draft = []  # SOLUTION
merged = ["2"]  # SOLUTION
check("fusion.flag", before, draft, merged)

# %% [markdown]
"""
**Exercise 7.** Next year, someone adds a pattern that is a single node long. Which line of the new loop misunderstands `try_fuse`? Here is the diff again; give the line's number.
"""

# %%
lesson.loop_diff()

# %%
risky_line = 6  # SOLUTION
check("fusion.risky-line", risky_line)

# %% [markdown]
"""
**Exercise 8.** Decide again, `"approve"` or `"request changes"`, and write your comment. Say what you checked, with numbers.
"""

# %%
verdict = "approve"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """Old and new give the same dispatches on 100 random graphs, with fusion on and off.
Not blocking: setting the flag to "true" used to disable fusion and now does nothing, so it deserves
a release note. Please also note above try_fuse that 0 must mean that nothing was launched."""
# END SOLUTION
check("fusion.review", verdict, comment)

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

With a table, a new pattern is one entry and its kernel. In our engine, a kernel that works value by value needs only a **formula**, which is compiled for the CPU or the GPU.

**Stretch.** Write the formula for `scale(square(a - b), factor, bias)`, where `scale` multiplies by its factor and adds its bias. `values` holds one number from `a` and one from `b`. `scalars` holds three: the factor, the bias, and one that you can ignore.

<details><summary>Hint 1: a question</summary>

If `a` and `b` were plain numbers, how would you write it?
</details>
<details><summary>Hint 2: the idea</summary>

There is no loop and no array. Each intermediate is a local variable.
</details>
<details><summary>Hint 3: an outline</summary>

Name the difference. Multiply it by itself and by `scalars[0]`, and add `scalars[1]`.
</details>
"""


# %%
def squared_error(values, scalars):
    # BEGIN SOLUTION: raise NotImplementedError  # 2 lines
    difference = values[0] - values[1]
    return difference * difference * scalars[0] + scalars[1]
    # END SOLUTION


check("fusion.formula", squared_error)

# %% [markdown] tags=["solution"]
"""
**Why.** `difference` is the intermediate that fusing keeps out of memory. The formula keeps the order of the unfused steps, so it rounds as they do in float32.
"""

# %% [markdown]
"""
This cell makes it a pattern. The engine itself checks uses, outputs and overlap; `checks` adds our own conditions, each of which gives a reason to refuse, or None. Once your formula passes, run it by calling `program({"a": ..., "b": ...})` with float32 arrays.
"""

# %%
from companion.graph import PATTERNS, Pattern, elementwise


def kernel(nodes):
    sub, _, scale = nodes
    scalars = scale.settings["factor"], scale.settings["bias"]
    return elementwise(squared_error, result=scale, operands=sub.operands, scalars=scalars)


def is_float32(nodes):
    return None if nodes[0].dtype == np.float32 else "float16 must be rounded at each step"


mine = Pattern("squared_error", ["sub", "square", "scale"], kernel, checks=[is_float32])
g = Graph()
error = g.scale(g.square(g.input("a", 1000) - g.input("b", 1000)), 0.5)
program = g.compile([error], fuse=True, patterns=[mine, *PATTERNS])
program

# %% [markdown] tags=["slide"]
"""
Finally, one whole layer of a Llama model, writing one token. You need not know its other ops. From the counts that this cell prints, predict the gain.
"""

# %% tags=["slide"]
g = Graph()
layer = lesson.llama_layer(g, tokens=1)
display(g.compile([layer], fuse=False), g.compile([layer], fuse=True))

# %% tags=["slide"]
lesson.plot_layer()

# %% [markdown] tags=["slide"]
"""
Nineteen launches become twelve, while the bytes, which are nearly all weights, barely move. So the gain is modest, and it all comes from launches. In larger models the weights take longer still, and upstream's authors report [1%](https://github.com/ggml-org/llama.cpp/pull/16884) to [5%](https://github.com/ggml-org/llama.cpp/pull/16715) more tokens a second from patterns like these.

## What to keep

- On large arrays, a fusion gains the ratio of the bytes. On small ones, it saves launches.
- Ask of any fusion: who else wants the intermediates? Which shapes, types and orders? May the result overlap an operand?
- Review a refactor by comparing decisions. Right values can hide a lost optimisation.
- Read the line that did not just move.

Next: [05 · Super kernels](05-super-kernels.ipynb), on tests that pass without testing the change.
"""
