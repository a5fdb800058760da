# %% [markdown] tags=["slide"]
"""
# 04 · Fusion dispatch

llama.cpp runs language models, and its GPU code saves time by **fusion**: doing several operations in one kernel. [Pull request 22468](https://github.com/ggml-org/llama.cpp/pull/22468) is a refactor of the code that decides when to fuse. It touches 700 lines, and claims to change only one piece of behaviour. Nobody can check that claim by reading alone.

In this hour you will learn to:

- predict a fusion's speed-up by counting bytes;
- list the conditions that make a fusion safe;
- show by a test that a refactor changed no decision.

It builds on [00 · Start here](00-start-here.ipynb). The [solved copy](solutions/04-fusion-dispatch.ipynb) has every answer.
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

Before a model runs, it is written down as a **graph**, which is a list of **nodes**. Each node applies one operation, or **op**, to some **tensors** (arrays), which are its **operands**. An operand is either an input to the graph or the result of an earlier node.

The graph below is found in most language models. `rms_norm` divides each row of `x` by its root mean square. Multiplying by `w` gives each column a weight. The last op adds the **residual**, a result that was kept from an earlier layer.
"""

# %% [markdown] tags=["slide"]
"""
Building a graph computes nothing. `g.compile` takes a list of the results that you want, which are the graph's **outputs**, and plans the launches. Without fusion, each node is one launch, which reads its operands from memory and writes its result back.
"""

# %% tags=["slide"]
g = Graph()
x, residual = g.input("x", (512, 4096)), g.input("residual", (512, 4096))
y = g.rms_norm(x) * g.input("w", 4096) + residual

g.compile([y], fuse=False)

# %% [markdown] tags=["slide"]
"""
The results of the norm and of the multiplication are **intermediates**: they exist only so that the next node can read them. A fused kernel does all three ops on a value before it stores anything, so the intermediates are never written to memory.

A sequence of ops for which there is a fused kernel is called a **pattern**. Choosing a kernel for some nodes and launching it is a **dispatch**. With fusion on, this graph needs only one.
"""

# %% tags=["slide"]
g.compile([y], fuse=True)

# %% [markdown] tags=["slide"]
"""
Upstream's main loop goes through the nodes in order, and it used to hold a branch for each pattern. The patch moves all of those branches into one function, `try_fuse`. We keep the patterns in an ordered list, the **pattern table**.

Here are the loop and the new function in our Python. `walk` holds the graph's nodes and the launches made so far. A node `is_free` if it is only a view, such as a reshape, which needs no launch.

| Ours | Upstream's | Meaning |
|:-|:-|:-|
| `try_fuse` | `ggml_cuda_try_fuse` | Tries each pattern at node `i` |
| `walk.match` | `ggml_can_fuse`, and each pattern's own conditions | How many nodes, from `i` on, the pattern can fuse; 0 if it does not fit |
| `walk.fuses` | The environment variable `GGML_CUDA_DISABLE_FUSION` | True, unless that variable disables fusion |
"""

# %% tags=["slide"]
lesson.loop_diff()

# %% tags=["slide"]
lesson.try_fuse()

# %% [markdown]
"""
The author intends only one change of behaviour. Setting `GGML_CUDA_DISABLE_FUSION` to anything, even to 0, used to disable fusion. Now the code reads the variable's value.

**Exercise 1.** On what you have seen so far, would you `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("fusion.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 9

Count the large arrays that the first graph moves, leaving out `w`, which is a single row. Unfused, the norm reads one array and writes one, and so does the multiplication. The addition reads two and writes one, which makes seven in all. The fused kernel reads `x` and `residual` and writes `y`, which makes three. These ops are memory-bound, so we predict a speed-up of 7 ÷ 3.
"""

# %% [markdown]
"""
**Exercise 2.** `silu` is an **activation function**: a simple non-linear function that is applied to each value. `a` and `b` are large arrays of the same size. *Without* fusion, how many arrays of that size does `silu(a) * b` move? Count each read and each write.
"""

# %%
arrays_moved = 5  # SOLUTION
check("fusion.bytes", arrays_moved)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 12

Fusion saves launches as well as bytes, and each launch has a fixed cost, however little work it does. The widget models both costs for a chain of additions, `x + b0 + b1 + ...`, on a GPU. The **addends** `b0`, `b1` and so on can each be as large as `x`, or a single row that is broadcast.

1. On large arrays, can a longer chain ever reach a speed-up of 3×?
2. When `x` has only one row, where does the speed-up come from?
"""

# %% tags=["slide"]
lesson.explore_gain()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Yes, but only if the addends are small. Then n additions move 2n large arrays unfused, and 2 fused, so the speed-up approaches n. With large addends they move 3n arrays unfused and n + 2 fused, and that ratio is always below 3.
2. It comes from making fewer launches. There are so few bytes that moving them takes almost no time.
</details>
"""

# %% [markdown] tags=["slide"]
"""
Now step through the dispatch loop. At each node it tries the pattern table from the top, and uses the first pattern that fits.

Two of the graphs come from a language model. Such a model reads text in pieces called **tokens**, and its tensors have one row for each token. `matmul` is a matrix product, and `glu(a, b)` is a single op that computes `silu(a) * b`.

1. Move `norm_mul` to the top of the table. Is any result wrong? What is lost?
2. Why does making node 1 an output stop the longer pattern from fusing?
3. Which patterns fuse for one token, but not for eight?
"""

# %% tags=["slide"]
lesson.explore_loop()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The short pattern now matches first, so `norm_mul_add` is never tried. Every value is still right, so no test of the results can notice. The cost is one more launch, and one more intermediate to write and read.
2. A fused kernel stores only the result of its last node. If the caller wants node 1 too, the fusion must end there.
3. The patterns with a `matmul` do. Their kernels can only multiply a single row by a matrix, which is what a model does when it generates one token at a time.
</details>
"""

# %% [markdown] tags=["slide"]
"""
## Build · minute 21

A **matcher** is the function that decides whether a pattern fits. Its job is to refuse every graph for which the fused kernel would give a wrong answer. Suppose that you have a kernel for `rms_norm(x) * w`, with these limits:

- Both `x` and `w` must be float32.
- `w` may have any shape that broadcasts to the shape of `x`.
- It stores only the product, which must have the shape of `x`.
"""

# %% [markdown] tags=["slide"]
"""
**Exercise 3.** Write its matcher. `first` and `second` are any two consecutive nodes of a graph. Return True if the kernel may replace them both.

| A node has | Which is |
|:-|:-|
| `op` | A name, such as `"rms_norm"` or `"mul"` |
| `operands` | A tuple of the nodes that it reads |
| `shape`, `dtype` | Those of its result, as in NumPy |
| `uses` | How often it appears as an operand in the whole graph |
| `is_output` | Whether the caller asked for its result |

<details><summary>Hint 1: a question</summary>

After fusion, the norm's result will never exist in memory. Who else might need to read it?
</details>
<details><summary>Hint 2: the idea</summary>

The two ops must be the right ones, and the second must really read the first. Neither another node nor the caller may need the norm's result. Finally, the shapes and types must be within the kernel's limits.
</details>
<details><summary>Hint 3: an outline</summary>

Join six conditions with `and`. They test the two ops, `first in second.operands`, `first.uses`, `first.is_output`, that the two shapes are equal, and the `dtype` of each of `second.operands`.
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
**Why.** Consecutive nodes need not be connected, so the matcher must check that the multiplication reads the norm. Either a later node or the caller may need the intermediate, and `uses` counts only the nodes. The last two conditions are the kernel's own limits. Whatever a kernel cannot do, its matcher must refuse.
"""

# %% [markdown]
"""
**Exercise 4.** Now review the refactor, by writing a test with `assert`. It must accept the real refactor, and reject six faulty ones.

Your test is given two versions of the loop. `old(outputs, fuse)` and `new(outputs, fuse)` each return the list of dispatches for a graph, where `fuse` is True or False to switch fusion on or off. Two such lists can be compared with `==`. For test data, `lesson.random_graph(seed)` returns the outputs of a random graph that is full of patterns, and of sequences that narrowly miss being one.

<details><summary>Hint 1: a question</summary>

You do not know the right dispatches for a random graph. Which code does?
</details>
<details><summary>Hint 2: the idea</summary>

For a refactor, the old code is the specification. Compare the old and new lists on a hundred graphs, and try both values of `fuse`.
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
**Why.** The test compares the dispatches, not the computed values. A reordered table, a lost pattern and an ignored flag would all leave every value right. It also runs no kernel, so it needs no GPU.

Such a test is only as strong as its graphs. Check that they include every pattern, and a near miss for every pattern too.
"""

# %% [markdown]
"""
## Break · minute 33

Running two versions on the same inputs, as you just did, is **differential testing**. It shows that the two loops agree, but they could both be wrong. Here are five bugs in patterns, each modelled on one that llama.cpp has fixed. `scale(t, 2)` multiplies a tensor by 2, and `ssm_conv(rows, taps)` is a convolution that slides the short filter `taps` down each column.

| | Pattern | The bug |
|:-|:-|:-|
| A | `ssm_conv`, `silu` | The matcher accepts any activation function, but the kernel always applies silu |
| B | `rms_norm`, `mul` | The matcher crashes unless the norm is the left operand |
| C | `matmul`, `add` | The matcher lets a one-row product be added to a bias of several rows, but the kernel computes only the first row |
| D | `scale`, `tanh`, `scale` | The matcher accepts the pattern only when its result is an output |
| E | `matmul`, `matmul`, `glu` | The matcher lets the result share memory with the row that both matmuls read |
"""

# %% [markdown]
"""
Bug E is possible because of **buffer reuse**. Once the last reader of an intermediate has run, a later intermediate of the same size may take over its memory. Inputs and outputs always keep their own.

Without fusion that is safe, because both matmuls have finished reading their row before the glu writes anything. With fusion, one kernel overwrites the row while it is still reading it. Two tensors that share memory are said to **alias**. On a GPU, one thread would be writing what another reads, which is a race condition; [08 · Races](08-races.ipynb) shows how to find those.
"""

# %% [markdown]
"""
**Exercise 5.** Reproduce each bug. For each one, add to `tests` a tensor whose graph makes the faulty pattern crash, fuse wrongly or fail to fuse.

Build the tensors from the inputs below, with `+`, `*`, `@`, `g.relu(t)`, `g.tanh(t)`, `g.rms_norm(t)`, `g.scale(t, 2)`, `g.glu(a, b)` and `g.ssm_conv(rows, taps)`. To see what the correct code does with one, run `g.compile([tensor])`.

<details><summary>Hint 1: a question</summary>

For each pattern, write the simplest graph that fuses, as its author would have. What one thing must you change to reach the bug?
</details>
<details><summary>Hint 2: the idea</summary>

For A to D, change the op, the order of the operands, the shape, or what follows the pattern. For E, remember that inputs and outputs never share memory. So both the row that is multiplied and the glu's result must be intermediates.
</details>
<details><summary>Hint 3: an outline</summary>

For A, take `g.relu` of a convolution. For B, put the norm on the right of the `*`. For C, add `rows` to `row @ weights`. For D, add 1 to the pattern's result. For E, set `h = g.tanh(row)` above the list, take the glu of two products `h @ weights`, and add 1.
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
**Why.** Each test is one small step from the graph that the pattern's author had in mind. A uses another op, B the other order and C another shape. D puts an op after the pattern, and E needs one both before and after.

E gives wrong values only if the row is long enough for the kernel to store its first columns before it has computed its last. That is why `n` is so large.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 43

The old and new loops launch the same kernels, so there is no point in timing one against the other. But you have seen how many bugs fusion invites. Is the speed-up worth that risk?

We time three patterns, fused and unfused, on arrays of 64 MB or more: the norm from the first graph, `silu(a) * b`, and `x @ W + b` for one token. We also time the norm on a single row. Which of the four will gain nothing?
"""

# %% tags=["slide"]
lesson.plot_gain()

# %% [markdown] tags=["slide"]
"""
On large arrays, the count of bytes predicts the speed-up well. The matrix product gains almost nothing, because it must read the whole of `W` either way, and the addition is tiny beside that.

On a single row, bytes are the wrong thing to count, because fixed costs take nearly all the time. On the GPU those are the launches, which fusion does reduce. On the CPU they are mostly Python's checks of the arguments, which the fused and unfused versions both pay for.
"""

# %% [markdown] tags=["slide"]
"""
When a benchmark claims to beat PyTorch, ask which PyTorch was the baseline. In **eager mode**, its default, PyTorch runs op by op and writes every intermediate to memory. `torch.compile` fuses the ops as we do, and then both sides move the same bytes.
"""

# %% tags=["slide"]
lesson.plot_baselines()

# %% [markdown] tags=["slide"]
"""
## Review · minute 47

One line of the patch changes behaviour: the one that reads the environment variable. Here it is before the patch, in the author's first draft, and as merged. `value` is the variable's text, or None if it is not set, and each function returns True if fusion is *disabled*. C's `atoi` returns the integer at the start of a string, or 0 if there is none.
"""

# %% tags=["slide"]
lesson.flag_readings()

# %% [markdown]
"""
**Exercise 6.** A user sets the variable to `"0"`, `"2"` or `"true"`. For each version of the code, list the values among those three that disable fusion. A list may be empty.
"""

# %%
before = ["0", "2", "true"]  # SOLUTION
draft = []  # SOLUTION
merged = ["2"]  # SOLUTION
check("fusion.flag", before, draft, merged)

# %% [markdown]
"""
**Exercise 7.** Suppose that next year someone adds a pattern that is only one node long. Work out what `try_fuse` returns when that pattern matches. Which line of the new loop would draw the wrong conclusion from it? Here is the diff again; give the line's number.
"""

# %%
lesson.loop_diff()

# %%
risky_line = 6  # SOLUTION
check("fusion.risky-line", risky_line)

# %% [markdown]
"""
**Exercise 8.** Decide again, `"approve"` or `"request changes"`, and write your comment. Tell the author what you checked, such as how many graphs you compared and which values of the variable you tried.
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

With a pattern table, adding a fusion takes one new entry and its kernel. An **element-wise** kernel computes each result from the operands' values at the same position. In our graph engine, such a kernel needs only a **formula**: a function that computes one result from single numbers. The engine supplies the loop, and compiles it for the CPU or the GPU.
"""

# %% [markdown]
"""
**Stretch.** Write the formula for `scale(square(a - b), factor, bias)`, where `scale` multiplies by its factor and then adds its bias. `values` holds one number from `a` and one from `b`. `scalars` holds three numbers: the factor, the bias, and one that you can ignore.

<details><summary>Hint 1: a question</summary>

If `a` and `b` were plain numbers, how would you write it?
</details>
<details><summary>Hint 2: the idea</summary>

You need no loop and no array. Each intermediate becomes a local variable.
</details>
<details><summary>Hint 3: an outline</summary>

Put `values[0] - values[1]` in a variable. Multiply that by itself and by `scalars[0]`, and add `scalars[1]`.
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
**Why.** `difference` is an intermediate, and here it is a local variable that never reaches memory. The formula does its arithmetic in the same order as the unfused ops, so in float32 it rounds as they do.
"""

# %% [markdown]
"""
The next cell turns your formula into a pattern, and puts it at the top of the table. The engine itself refuses to fuse if anyone else needs an intermediate, or if the result would overwrite an operand. `checks` adds conditions of our own. Each is a function that returns a reason to refuse, or None.

Once your formula passes, you can run the fused kernel by calling `program({"a": ..., "b": ...})` with two float32 arrays of 1,000 values.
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
Finally, here is one whole layer of a Llama language model as it generates one token, first unfused and then fused. You need not know its other ops yet. From the launches and bytes that this cell shows, predict the speed-up.
"""

# %% tags=["slide"]
g = Graph()
layer = lesson.llama_layer(g, tokens=1)
display(g.compile([layer], fuse=False), g.compile([layer], fuse=True))

# %% tags=["slide"]
lesson.plot_layer()

# %% [markdown] tags=["slide"]
"""
Nineteen launches become twelve. The bytes hardly change, because nearly all of them are the model's weights, which must be read either way. So the speed-up is modest, and all of it comes from the launches. A larger model spends even more of its time on reading weights. Upstream's authors report only [1%](https://github.com/ggml-org/llama.cpp/pull/16884) to [5%](https://github.com/ggml-org/llama.cpp/pull/16715) more tokens a second from patterns like these.

To move fewer bytes, you must store the weights in fewer bits, which is the subject of [11 · Quantised weights](11-quantised-weights.ipynb).
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- On large arrays, a fusion's speed-up is the ratio of the bytes moved. On small ones, it comes from saving launches.
- Ask three things of any fusion. Who else needs the intermediates? Which shapes, types and orders of operands can the kernel handle? May the result alias an operand?
- Review a refactor by comparing its decisions with the old code's. Right values can hide a lost optimisation.
- In a large move of code, find the lines that changed as well as moved, and read those closely.

Next: [05 · Super kernels](05-super-kernels.ipynb), on tests that pass without testing the change.
"""
