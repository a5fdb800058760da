# %% [markdown] tags=["slide"]
"""
# 05 · Super kernels

CANN, the software for Huawei's Ascend chips, can run many ops in one launch. A rule decides which ops may take part. [Merge request 3407](https://gitcode.com/cann/ge/pull/3407) adds one condition to that rule, and three tests. The tests pass. But do they test the change?

In this hour you will learn to:

- tell a saving of launches from a saving of bytes;
- find exactly which inputs a changed condition affects;
- write a test that fails without the patch.

It builds on the graphs, ops and fusion of [04 · Fusion dispatch](04-fusion-dispatch.ipynb). The [solved copy](solutions/05-super-kernels.ipynb) has every answer.
"""

# %%
from companion import Graph, can_join_super_kernel
from companion.course import check, cuda
from companion.course import super_kernels as lesson
from companion.course.super_kernels import op

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

Fusion saves launches, but someone must write a new kernel for each pattern. A **super kernel**, also called a megakernel, saves launches without that. It is one launch that runs the code of ordinary ops, one after another. After each op, all of its blocks wait at a barrier, so that the next op finds its operands complete. (Blocks can wait for each other only in a special kind of launch, which "Go further" describes.)

You ask for a super kernel by giving some ops the same label, which is called a **scope**. A **compiler pass**, one of the steps that turn a graph into launches, then decides which of those ops may join it.
"""

# %% [markdown] tags=["slide"]
"""
We have no Ascend chip, so we rebuilt that pass for the CPU and for CUDA. Our super kernels really run there, and the timings in this lesson's figures are theirs, not Ascend's.

Here are five ops from one step of a language model, all in one scope. They become a single launch. The argument `sink` is explained below.
"""

# %% tags=["slide"]
g = Graph()
with g.scope("step"):
    y = lesson.decode_step(g, sink=True)
g.compile([y])

# %% [markdown] tags=["slide"]
"""
The middle op is the one that matters. A language model serves a batch of **sequences**, such as one conversation for each user. For every token so far, it keeps some numbers in a store called the **KV cache**. `decode_attention` reads the KV cache of each sequence in the batch, so a longer sequence is more work. (Lesson 06 shows where attention fits in a model, and [12 · Attention](12-attention.ipynb) opens up its kernel.)

The best way to divide that work among threads therefore depends on the sequences' lengths. CANN calls this choice the op's **tiling**: its launch shape and its tile sizes.
"""

# %% [markdown] tags=["slide"]
"""
The lengths are in the memory of the **device**, the accelerator that runs the ops, which here is the GPU. There are two places to choose the tiling:

- By default the **host**, the CPU that issues the launches, chooses it. Just before the op runs, the host copies the lengths from the device. That copy is a **read-back**.
- With `sink=True`, the device chooses the tiling itself. CANN says that the tiling has been **sunk** to the device.

The host cannot run between two ops of one launch, so inside a super kernel it has no chance to read the lengths back. The old rule overlooked that. Here is what it does when the tiling is not sunk.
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
Here is the patch, in our Python. The rule looks at five flags of an op. It returns a reason to exclude the op, or None to let it join the super kernel.

| Ours | Upstream's | True if the op |
|:-|:-|:-|
| `collective` | `_hccl` | Is a **collective**: it exchanges data between chips |
| `supported` | `supportSuperKernel` | Was written to run inside a super kernel |
| `simt` | `local_memory_size > 0` | Is written in a GPU's style, **SIMT** (single instruction, multiple threads), which is a special case on Ascend |
| `supports_device_tiling` | `IsSupportTilingOnAicpu` | Has tiling that could be sunk to the device |
| `tiling_sunk` | `_tiling_sink_op` | Really has its tiling sunk |
"""

# %% tags=["slide"]
lesson.rule_diff()

# %% tags=["slide"]
g.compile([unsunk], strategy="merged")

# %% [markdown]
"""
With the patch, the graph compiles. The attention op is excluded and gets a launch of its own, which **cuts** the scope in two. The ops before it become one super kernel, and the ops after it become another. (The numbers in their names are those of the nodes just before and just after each part, so the first has a −1.)

The patch comes with three new tests, all about sunk tiling.

**Exercise 1.** On what you have seen so far, would you `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("super.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 10

**Exercise 2.** The array `x` takes 1 MB. You run the four ops of `tanh(relu(tanh(relu(x))))` as one super kernel, with no fusion. How many MB do they read and write in all?
"""

# %%
megabytes = 8  # SOLUTION
check("super.bytes", megabytes)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 13

A launch has two costs. Lesson 04's widget counted the cost to the GPU, which is one or two microseconds. There is also a cost to the host, and from Python it is several times as large. However, launches are **asynchronous**: the host does not wait for an op to finish, so it can issue the next launch while the GPU is still working.

The widget draws the host and the GPU on one timeline, with separate launches and with a super kernel.

1. When the ops are tiny, what is the GPU doing for most of the time?
2. How long must each op take before the super kernel gains nothing? Why can it even lose?
"""

# %% tags=["slide"]
lesson.explore_launches()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. It is waiting for the host to issue the next launch. Such a program is **launch-bound**, and faster kernels would not help it.
2. The gain ends when an op and its barrier together take as long as a launch. With longer ops, the host issues each launch while the GPU is still busy with the last, so launching costs little or no extra time. The super kernel still pays for a barrier after each op, and so it loses.
</details>
"""

# %% [markdown] tags=["slide"]
"""
## Build · minute 18

A rule that reads five flags has only 2⁵ = 32 possible inputs. A **truth table** lists them all, with one **row** for each input and its answer.

**Exercise 3.** Without looking back at the diff, write the merged rule as one expression that is True if the op may join. A collective always joins. Any other op must be supported, and must not be SIMT. In addition, if its tiling could be sunk, then it must have been.

<details><summary>Hint 1: a question</summary>

"If its tiling could be sunk, then it must have been." Which one combination of the two tiling flags breaks that requirement?
</details>
<details><summary>Hint 2: the idea</summary>

"If A then B" is false only when A is true and B is false. So in Python it is `not A or B`.
</details>
<details><summary>Hint 3: an outline</summary>

Fill in `collective or (... and not ... and (not ... or ...))`.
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
**Why.** An op can join in two ways: as a collective, or by meeting the other three conditions. The patch narrows only the second way. Requiring `tiling_sunk` of every op would be too strict, because most ops have no tiling to sink.
"""

# %% [markdown]
"""
**Exercise 4.** List every row of the truth table for which the patch changes the answer. `lesson.ROWS` holds all 32 rows, each as a dict of the five flags. `can_join_super_kernel(**row, strategy="before")` gives the old rule's answer for a row, and `strategy="merged"` gives the new rule's.

<details><summary>Hint 1: a question</summary>

With only 32 possible inputs, do you need to reason about the rule at all?
</details>
<details><summary>Hint 2: the idea</summary>

Ask both rules about every row, and keep the rows on which they disagree.
</details>
<details><summary>Hint 3: an outline</summary>

Loop over `lesson.ROWS`. Call the function once with each strategy, and append the row to `changed` if the two answers differ.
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
**Why.** To reach the new lines, an op must get past three earlier returns. So it is not a collective, it is supported, and it is not SIMT. The new condition then decides the two tiling flags, which leaves exactly one row.
"""

# %% [markdown] tags=["slide"]
"""
## Break · minute 27

Here are the patch's three tests, in our Python. `op()` makes an ordinary op, which is supported and has every other flag false. Its keywords change those flags.

Each test is given `group`, a function that runs the compiler pass on a chain of ops. It returns the resulting super kernels, each as a list of its ops' positions in the chain, counted from 0. For example, if the middle op of three is excluded, it cuts the chain, and `group` returns `[[0], [2]]`.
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
**Exercise 5.** Suppose that we revert the patch but keep its tests. How many of the three fail? Answer before you run the next cell, which tries it.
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
A **regression test** is one that fails if a fix is undone, and this patch has none.

**Exercise 6.** Write one, in the style of the three above. It must accept the merged code, and reject both the old code and three faulty versions of the patch. To see what the merged code returns for a chain, try `lesson.new_pass([op(), op(simt=True)])`.

<details><summary>Hint 1: a question</summary>

The row that you found in exercise 4 catches the old code. Which other rows might a careless patch change by accident?
</details>
<details><summary>Hint 2: the idea</summary>

Test that row's neighbours too. They are the rows that differ from it in just one flag, and three of them should still join.
</details>
<details><summary>Hint 3: an outline</summary>

Assert that `group([op(...)]) == []` for the changed row. Then, for each of the three neighbours that should join, assert that the result is `[[0]]`.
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
**Why.** The changed row shows that the patch excludes what it should. That row's neighbours, which differ from it in one flag, show that the patch does not exclude too much. The plain `op()` in the first line is one neighbour, and the next two lines test the others.
"""

# %% [markdown] tags=["slide"]
"""
Excluding one op can cost more than one launch. To see why, you need **streams**. A stream is a queue of ops that run in order, while ops on different streams may run at the same time.

The pass numbers the ops of all streams in a single order. It cuts a scope at each excluded op that shares a stream with other ops of that scope. A cut goes through *every* stream, and all the ops between two cuts become one super kernel.

In this example, op 4 is an attention whose tiling is not sunk.

| Op | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 |
|:-|:-:|:-:|:-:|:-:|:-:|:-:|:-:|:-:|
| Stream 1 | op | op | | attention | | op | | |
| Stream 2 | | | op | | op | | SIMT | op |
"""

# %% [markdown]
"""
**Exercise 7.** All eight ops are in one scope. Which super kernels does the merged pass make? Give a list of them, each as a list of op numbers. Even one op alone between two cuts counts as a super kernel.
"""

# %%
kernels = [[1, 2, 3], [5, 6], [8]]  # SOLUTION
check("super.split", kernels)

# %% [markdown] tags=["slide"]
"""
The left of the widget shows those eight ops. The right shows the 32 rows of the truth table as a grid of squares, with a dot on each one that the patch's tests reach.

1. Make op 4 the attention that is not sunk, and switch between the two rules. Which square changes? Does it have a dot?
2. Move op 4 to a stream of its own. Why does its cut disappear?
"""

# %% tags=["slide"]
lesson.explore_scopes()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Only the square in the orange frame changes, and it has no dot. Every square with a dot differs from it in both tiling flags.
2. On its own stream, op 4 can run beside the super kernel, so nothing has to queue behind it. If one needs a result from the other, it waits for an **event**: a marker in one stream that another stream can wait for.
</details>
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 42

We time a chain of 32 small ops, from the first launch to the last result. We run it as 32 separate launches, and as one super kernel. Both check their arguments only once, before the timing starts.

On the GPU we add two baselines. The first is PyTorch in eager mode, which also launches op by op, but checks the arguments and chooses a kernel at every call. The second is a **CUDA graph**: a recording of a series of launches, which the GPU's driver can replay at the cost to the host of a single launch.

Before you run the cell, rank the four from fastest to slowest.
"""

# %% tags=["slide"]
lesson.plot_chain()

# %% [markdown] tags=["slide"]
"""
The super kernel gains most on small arrays, and its advantage fades as each op's work grows. What it saves is the cost of launching, so the gain also depends on how dear a launch was: against PyTorch, it looks much better than against our own 32 launches. On Ascend, upstream's own example takes 5.6% less time as a super kernel.

On the H100, the NVIDIA GPU that we recorded, the super kernel loses to separate launches on the largest arrays, as the widget warned that it could. And **the CUDA graph wins at every size**. It removes the same work from the host, and it lets each op keep the launch shape that suits it. So on CUDA, try a CUDA graph first.
"""

# %% [markdown] tags=["slide"]
"""
The host cannot run in the middle of a CUDA graph either, so a CUDA graph needs sunk tiling just as a super kernel does. The next plot shows what sinking the tiling saves, for the attention op alone and for the five ops that opened this lesson.
"""

# %% tags=["slide"]
lesson.plot_read_back()

# %% [markdown] tags=["slide"]
"""
The read-back forces a **synchronisation**: the host waits for the GPU to send the lengths, and then the GPU sits idle while the host chooses the tiling and prepares the launch. In a scope, the cut also turns one launch into three. But the two savings are nearly the same, so those extra launches matter little beside that wait.
"""

# %% [markdown] tags=["slide"]
"""
## Review · minute 48

Fifteen days later a second patch arrived, because the first had excluded too much. Upstream's attention op can also be called without the lengths, and then there is nothing to read back. As we read the source, such an op fails in a super kernel only if it reuses a prebuilt **binary**, which is code that was compiled ahead of time. If it is compiled afresh for this graph, it may join.

Our `tuned` strategy has this narrower rule.
"""

# %% tags=["slide"]
lesson.follow_up_diff()

# %% [markdown] tags=["slide"]
"""
One more problem lies outside both diffs. Some users would rather have an error than a scope that is silently cut, and they can set the option `strict-scope-check=abort`.

With that option, the pass does not use the rule above to exclude anything. Instead, a later check calls the function below on each op of the scope, and aborts the compilation if it returns a reason. Compare this function with the merged rule.
"""

# %% tags=["slide"]
lesson.second_check()

# %% [markdown]
"""
**Exercise 8.** That option is set, and the scope holds an attention op whose tiling is not sunk. What does the merged pass do: it `"aborts"`, it `"splits"` the scope, or it `"admits it"` to the super kernel? Answer before you run the next cell, which tries it.
"""

# %%
outcome = "admits it"  # SOLUTION
check("super.stale-copy", outcome)

# %% tags=["slide"]
g = Graph()
with g.scope("step", "strict-scope-check=abort"):
    unsunk = lesson.decode_step(g, sink=False)
for strategy in "merged", "tuned":  # tuned uses the same rule in both places
    try:
        g.compile([unsunk], strategy=strategy)
    except ValueError as error:
        print(f"{strategy}: {error}\n")

# %% [markdown]
"""
Both versions fail, but in different ways. `tuned` aborts as the user asked, and its message names the option. `merged` admits the op, and then cannot build the super kernel. That is the very error that the patch was meant to fix.

**Exercise 9.** Decide again, `"approve"` or `"request changes"`, and write your comment. Describe an op that the author should try, and say which flags it has.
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

Our super kernel works like an interpreter. It is compiled once, with the code of some two dozen ops inside it. Each scope becomes a table of instructions that says which ops to run on which arrays, so a new scope needs no compiling.
"""

# %% [markdown]
"""
**Stretch.** Write a small super kernel. It is launched as a single block, with one thread for each column of the 2-D array `memory`.

Each row of `table` describes one op as `(source, target, shift)`, and the ops must run in order. In each op, thread `t` adds two values from row `source` of `memory`: the one in column `t`, and the one `shift` columns to its right, wrapping round at the end. It stores the sum in `memory[target, t]`. `source` and `target` always differ.

<details><summary>Hint 1: a question</summary>

The value to your right is written by another thread, during the previous op. How do you know that it has been written yet?
</details>
<details><summary>Hint 2: the idea</summary>

With separate launches, one op finishes before the next begins. Inside one launch, you must make every thread wait yourself, with `cuda.syncthreads()`.
</details>
<details><summary>Hint 3: an outline</summary>

Loop over the rows of `table`. For each, store one sum, using column `(t + shift) % cuda.blockDim.x` for the second value. Then wait at a barrier.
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
**Why.** Without the barrier there is a race condition: one warp can run ahead, and read values that another has not yet written. On a real GPU, a test with only one warp would usually pass all the same.
"""

# %% [markdown] tags=["slide"]
"""
A missing barrier between two ops is a race condition, and [08 · Races](08-races.ipynb) shows how to find one in a pull request.

Our own super kernel has many blocks, so it needs a barrier across the whole grid. Such a barrier would **deadlock**, or wait for ever, if some blocks could not start until others had finished and made room on the GPU. A **cooperative launch** prevents that. It guarantees that all of its blocks run at once, and in return it limits how many there can be.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- Fusion saves both bytes and launches. A super kernel or a CUDA graph saves only launches.
- When a patch changes a condition, list the rows of its truth table that change. Test those rows and their neighbours.
- Revert the fix and run its tests. At least one of them must fail.
- When a patch edits a rule, search for other copies of that rule.

Next: [06 · A real model](06-real-model.ipynb), on what these five changes buy in a whole program.
"""
