# %% [markdown] tags=["slide"]
"""
# 05 · Super kernels

CANN, the software for Huawei's Ascend chips, can run many ops in one launch. [Merge request 3407](https://gitcode.com/cann/ge/pull/3407) adds one condition to the rule that says which ops may join in, and three tests. The tests pass. Do they test the change?

In this hour you will learn to:

- tell a saving of launches from a saving of bytes;
- find exactly which inputs a changed condition affects;
- write the test that fails without the patch.

It builds on [04 · Fusion dispatch](04-fusion-dispatch.ipynb). If you get stuck, there is a [solved copy](solutions/05-super-kernels.ipynb).
"""

# %%
from companion import Graph, can_join_super_kernel
from companion.course import check, cuda
from companion.course import super_kernels as lesson
from companion.course.super_kernels import op

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

Fusion needs a new kernel for each pattern. A **super kernel** needs none: it is one launch that runs ordinary ops in turn, with a barrier for all its blocks between each and the next. You ask for one by labelling ops with a **scope**. A **pass**, one step of the graph's compiler, then decides which of them may join.

We have no Ascend chip. This lesson models that pass on the CPU and on CUDA, where our super kernels really run; every timing is theirs. Here are five ops of a language model, in one scope.
"""

# %% tags=["slide"]
g = Graph()
with g.scope("step"):
    y = lesson.decode_step(g, sink=True)
g.compile([y])

# %% [markdown] tags=["slide"]
"""
`decode_attention` looks back over each text so far. Its **tiling**, which is CANN's word for a launch shape and its tile sizes, depends on the texts' lengths, and those are in the GPU's memory.

By default the **host**, the CPU that issues launches, reads the lengths back and chooses the tiling just before the op runs. If the tiling is **sunk**, the **device** that runs the op, here the GPU, chooses for itself. Inside one launch the host gets no turn. So see what the old rule does with an op that is not sunk.
"""

# %% tags=["slide"]
g = Graph()
with g.scope("step"):
    unsunk = lesson.decode_step(g, sink=False)
try:
    g.compile([unsunk], strategy="before")
except ValueError as error:
    print(error)

# %% [markdown] tags=["slide"]
"""
Here is the patch, in our Python. The rule returns a reason to exclude an op, or None to let it join.

| Ours | Upstream's | True if the op |
|:-|:-|:-|
| `collective` | `_hccl` | Exchanges data between chips |
| `supported` | `supportSuperKernel` | Was written to run inside a super kernel |
| `simt` | `local_memory_size > 0` | Is written in a GPU's style, "single instruction, multiple threads": a special case on Ascend |
| `supports_device_tiling` | `IsSupportTilingOnAicpu` | Has tiling that could be sunk |
| `tiling_sunk` | `_tiling_sink_op` | Has had it sunk |
"""

# %% tags=["slide"]
lesson.rule_diff()

# %% tags=["slide"]
g.compile([unsunk], strategy="merged")

# %% [markdown]
"""
The op is excluded, and the scope is **cut** in two around it; each part's name has the node numbers just before and after it, even where no such node exists. The patch comes with three new tests, all about sunk tiling.

**Exercise 1.** On what you have seen so far: `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("super.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 10

**Exercise 2.** `x` takes 1 MB. How many MB does `tanh(relu(tanh(relu(x))))` read and write in all, as one super kernel?
"""

# %%
megabytes = 8  # SOLUTION
check("super.bytes", megabytes)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 13

Lesson 04's model counted what a launch costs the GPU, about 2 µs. It costs the host too, and from Python far more. But the host does not wait for the op, so it can issue the next launch while the GPU works.

1. With tiny ops, what is the GPU doing most of the time?
2. How long must an op take for the super kernel to gain nothing? Why can it even lose?
"""

# %% tags=["slide"]
lesson.explore_launches()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Waiting for the host. Such a program is **launch-bound**, and a faster kernel would not help it.
2. About as long as a launch. From there on, launches hide behind the work, while the super kernel still pays for each barrier.
</details>

## Build · minute 18

A rule of five flags has 32 possible inputs: the **rows** of its truth table.

**Exercise 3.** Write the merged rule as one expression that is True if the op may join, without looking back at the diff. A collective always joins. Any other op must be supported and not SIMT; and if its tiling could be sunk, it must have been.

<details><summary>Hint 1: a question</summary>

For which two values of the tiling flags is "if it could be, it must have been" broken?
</details>
<details><summary>Hint 2: the idea</summary>

"If A then B" is false only when A is true and B is false. So it is `not A or B`.
</details>
<details><summary>Hint 3: an outline</summary>

`collective or (... and not ... and (not ... or ...))`
</details>
"""


# %%
def may_join(collective, supported, simt, supports_device_tiling, tiling_sunk):
    # BEGIN SOLUTION: raise NotImplementedError  # 1 or 2 lines
    needs_host = supports_device_tiling and not tiling_sunk
    return collective or (supported and not simt and not needs_host)
    # END SOLUTION


check("super.rule", may_join)

# %% [markdown] tags=["solution"]
"""
**Why.** There are two ways in, and the patch narrows only the second. `tiling_sunk` alone would be too strict, because most ops have no tiling to sink.
"""

# %% [markdown]
"""
**Exercise 4.** List every row on which the patch changes the answer. `lesson.ROWS` has all 32, each a dict of the five flags. `can_join_super_kernel(**row, strategy="before")` asks the old rule, and `"merged"` the new.

<details><summary>Hint 1: a question</summary>

Must you reason about it, when there are only 32?
</details>
<details><summary>Hint 2: the idea</summary>

Ask both rules about every row, and keep the rows where they disagree.
</details>
<details><summary>Hint 3: an outline</summary>

Loop over `lesson.ROWS`. Call the function twice, and append the row if the answers differ.
</details>
"""

# %%
changed = []
# BEGIN SOLUTION: # your cases here, or a loop that finds them
for row in lesson.ROWS:
    old, new = (can_join_super_kernel(**row, strategy=name) for name in ("before", "merged"))
    if old != new:
        changed.append(row)
# END SOLUTION
print(changed)
check("super.changed-rows", changed)

# %% [markdown] tags=["solution"]
"""
**Why.** To reach the new lines, an op must get past three earlier returns, which fixes three flags. The new condition fixes the other two.
"""

# %% [markdown] tags=["slide"]
"""
## Break · minute 27

Here are the patch's three tests, in our terms. `op()` is an ordinary op: supported, with every other flag false. `group` runs the pass on a chain of ops, and lists the super kernels that it makes, each as the places of its members, from 0. An excluded op cuts the chain, so with one in the middle of three you get `[[0], [2]]`.
"""


# %% tags=["slide"]
def test_sunk_ops_join(group):
    assert group([op(tiling_sunk=True), op(tiling_sunk=True)]) == [[0, 1]]


def test_unsupported_op_is_excluded(group):
    assert group([op(tiling_sunk=True), op(tiling_sunk=True, supported=False)]) == [[0]]


def test_simt_op_is_excluded(group):
    assert group([op(tiling_sunk=True, simt=True), op(tiling_sunk=True)]) == [[1]]


# %% [markdown]
"""
**Exercise 5.** Suppose that we undo the patch and keep its tests. How many of the three fail? Answer before you run the cell after this one.
"""

# %%
failures = 0  # SOLUTION
check("super.old-failures", failures)

# %% tags=["slide"]
for test in test_sunk_ops_join, test_unsupported_op_is_excluded, test_simt_op_is_excluded:
    for version, group in ("with the patch", lesson.new_pass), ("without it", lesson.old_pass):
        try:
            test(group)
            print(test.__name__, version, "passes")
        except AssertionError:
            print(test.__name__, version, "FAILS")

# %% [markdown]
"""
**Exercise 6.** Write the missing test. It must accept the merged code, and reject the old code and three botched versions of the patch. To see what the merged code gives, try `lesson.new_pass([op(), op(simt=True)])`.

<details><summary>Hint 1: a question</summary>

Your row from exercise 4 catches the old code. Which rows might a careless patch change by accident?
</details>
<details><summary>Hint 2: the idea</summary>

Its neighbours: those that differ from it in one flag, and should still join.
</details>
<details><summary>Hint 3: an outline</summary>

Assert that `group([op(...)]) == []` for the changed row. Then, for each of its three neighbours that should join, assert that the result is `[[0]]`.
</details>
"""


# %%
def test_tiling(group):
    # BEGIN SOLUTION: raise NotImplementedError  # about 4 lines
    assert group([op(), op(supports_device_tiling=True), op()]) == [[0], [2]]
    assert group([op(supports_device_tiling=True, tiling_sunk=True)]) == [[0]]
    assert group([op(supports_device_tiling=True, collective=True)]) == [[0]]
    # END SOLUTION


check("super.test", test_tiling)

# %% [markdown] tags=["solution"]
"""
**Why.** The changed row shows that the patch does something. Its neighbours, one flag away, show that it does nothing more. The plain `op()` on either side is one of them.
"""

# %% [markdown] tags=["slide"]
"""
What does an exclusion cost? Ops are queued on **streams**. Those of one stream run in order, while different streams may overlap. The pass numbers all ops in one order, and cuts at each excluded op that shares a stream with members of its scope. A cut goes through every stream, and the ops between two cuts become one super kernel.

| Op | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 |
|:-|:-:|:-:|:-:|:-:|:-:|:-:|:-:|:-:|
| Stream 1 | op | op | | unsunk attention | | op | | |
| Stream 2 | | | op | | op | | SIMT | op |
"""

# %% [markdown]
"""
**Exercise 7.** All eight are in one scope, under the merged rule. List the super kernels, each as a list of op numbers.
"""

# %%
kernels = [[1, 2, 3], [5, 6], [8]]  # SOLUTION
check("super.split", kernels)

# %% [markdown] tags=["slide"]
"""
Now try it. On the right, the truth table's 32 rows are folded into a grid of squares. The patch's tests reach those with a dot.

1. Choose the unsunk attention, and switch between the rules. Which square changes? Has it a dot?
2. Move op 4 to a stream of its own. Why does its cut disappear?
"""

# %% tags=["slide"]
lesson.explore_scopes()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The one in the orange frame. Every dot differs from it in both tiling flags.
2. Alone on its stream, it is in nobody's way. Where it needs a member's result, or a member needs its result, one stream waits until the other passes a mark, called an **event**.
</details>

## Measure · minute 42

We time a chain of 32 ops, from the first launch to the last result. We run it as 32 launches, and as one super kernel. On the GPU there are two rivals. PyTorch launches op by op, from C++ behind each Python call. A **CUDA graph** is a recording of launches, which the GPU's driver replays for the host's price of one. Before you run the cell, put the four in order.
"""

# %% tags=["slide"]
lesson.plot_chain()

# %% [markdown] tags=["slide"]
"""
The super kernel gains most on small arrays, and the gain fades as the work grows. Much of it is Python's cost of launching, as PyTorch's cheaper launches show. On Ascend, upstream's own example takes 5.6% less time.

On our H100 **the CUDA graph wins at every size**. It removes the same host work, and each op keeps the launch shape that suits it. So on CUDA, try that first. A CUDA graph also gives the host no turn, so it needs sunk tiling just as much. Here is what sinking saves.
"""

# %% tags=["slide"]
lesson.plot_read_back()

# %% [markdown] tags=["slide"]
"""
Alone, the difference is the read-back: the host waits for the GPU, and then the GPU waits for the host. In a scope, the cut adds two launches.

## Review · minute 48

Fifteen days later came a second patch. The first had excluded too much. Upstream's attention can also be given no lengths, so that there is nothing to read back. As we read it, that fails only if it reuses a prebuilt **binary** (compiled code). Compiled afresh, it may join. Our `tuned` has this rule.
"""

# %% tags=["slide"]
lesson.follow_up_diff()

# %% [markdown] tags=["slide"]
"""
And one thing lay outside both diffs. A user who wants all of a scope or nothing can set the option `strict-scope-check=abort`. Then the rule above excludes nothing. Instead, a later check asks this function about each op of the scope, and aborts the compile if it gets a reason.
"""

# %% tags=["slide"]
lesson.second_check()

# %% [markdown]
"""
**Exercise 8.** With that option, what does the merged pass do about an unsunk attention: `"aborts"`, `"splits"` or `"admits it"`? The cell after this one tries it.
"""

# %%
outcome = "admits it"  # SOLUTION
check("super.stale-copy", outcome)

# %% tags=["slide"]
g = Graph()
with g.scope("step", "strict-scope-check=abort"):
    unsunk = lesson.decode_step(g, sink=False)
for strategy in "merged", "tuned":  # tuned asks one function both times
    try:
        g.compile([unsunk], strategy=strategy)
    except ValueError as error:
        print(f"{strategy}: {error}\n")

# %% [markdown]
"""
Both fail, but differently. `tuned` aborts as the user asked, and names the option. `merged` admits the op, and then fails to build, with the very error that opened this lesson.

**Exercise 9.** Decide again, `"approve"` or `"request changes"`, and write your comment. Give the author an op to try.
"""

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The rule looks right, but all 3 tests pass with it reverted. Please add one with an op
that supports device tiling and is not sunk. Also blocking: the strict check has its own copy of the
old rule, so with strict-scope-check=abort that op still joins. Could both call one function?"""
# END SOLUTION
check("super.review", verdict, comment)

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

Our super kernel is compiled once, with the code of some two dozen ops inside. A scope is only a table of instructions for it, so a new scope compiles nothing.

**Stretch.** Write a small one, for a single block with one thread for each column of `memory`. Each row of `table` is an op, `(source, target, shift)`. In it, thread `t` sets `memory[target, t]` to the sum of two values of row `source`: its own, and the one `shift` columns to the right, wrapping round. `source` and `target` always differ.

<details><summary>Hint 1: a question</summary>

The value to your right was written by another thread, in the op before. Has it been yet?
</details>
<details><summary>Hint 2: the idea</summary>

The end of a launch used to make everyone wait. Now `cuda.syncthreads()` must.
</details>
<details><summary>Hint 3: an outline</summary>

Loop over the rows of `table`. In each turn, store one sum, using `(t + shift) % cuda.blockDim.x`, and then wait.
</details>
"""


# %%
@cuda.jit
def walk(table, memory):
    # BEGIN SOLUTION: raise NotImplementedError  # about 5 lines
    t = cuda.threadIdx.x
    for i in range(len(table)):
        source, target, shift = table[i, 0], table[i, 1], table[i, 2]
        memory[target, t] = memory[source, t] + memory[source, (t + shift) % cuda.blockDim.x]
        cuda.syncthreads()
    # END SOLUTION


check("super.walker", walk)

# %% [markdown] tags=["solution"]
"""
**Why.** Without the barrier, the first warp runs ahead and reads values that the second has not yet written. On a real GPU, a test of one warp would usually hide that.
"""

# %% [markdown] tags=["slide"]
"""
Our own super kernel has many blocks, so it needs a barrier across the whole grid. That would hang if a block were still waiting for room on the chip. A **cooperative launch** promises that all its blocks run at once, and so it limits how many there can be.

## What to keep

- Fusion saves bytes and launches. A super kernel or a CUDA graph saves only launches.
- For a changed condition, list the rows that change. Test those, and their neighbours.
- Undo the fix and run its tests. At least one must fail.
- Search for other copies of a rule that a patch edits.

Next: [06 · A real model](06-real-model.ipynb), on what these five changes buy in a whole program.
"""
