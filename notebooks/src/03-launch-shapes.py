# %% [markdown] tags=["slide"]
"""
# 03 · Launch shapes

One sum in PaddlePaddle, a deep learning framework, took twelve times as long as in PyTorch. The arithmetic was fine. The trouble was the **launch shape**: how the GPU's threads were arranged into blocks. [Pull request 34436](https://github.com/PaddlePaddle/Paddle/pull/34436) rearranged them, and reported a 15× gain. A reviewer approved it with a question that was never answered.

In this hour you will learn to:

- predict a launch's time from three counts;
- write the block reduction inside every GPU sum;
- answer that reviewer.

It builds on the warps, lanes and shared memory of [00 · Start here](00-start-here.ipynb). If you get stuck, there is a [solved copy](solutions/03-launch-shapes.ipynb).
"""

# %%
import numpy as np

from companion import plan_reduction, reduce
from companion.course import check, cuda, race, simulate
from companion.course import launch_shapes as lesson
from companion.course.launch_shapes import ceil_div, floor_power

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

A model adds a **bias**, an array of offsets, of shape `[512, 896, 4, 1]` to an array of shape `[512, 896, 4, 12]`. Broadcasting uses each bias 12 times, so in training its gradient is the sum of 12 values. Combining many values into one is a **reduction**, and this one is along the last axis: 1.8 million **rows**, each only 12 long.

On a GPU, several threads share a row. With 8 of them, thread 0 adds values 0 and 8, thread 1 adds 1 and 9, and so on. Then they combine their totals. Here is the launch that upstream chose for it.
"""

# %% tags=["slide"]
plan = plan_reduction((512, 896, 4, 12), axis=3, strategy="before")
print(f"{plan.grid[0]:,} blocks of {plan.block[0]} threads")

# %% [markdown] tags=["slide"]
"""
The patch gives blocks a second axis. A **(4, 32)** block has 4 threads along x, which share a row, and 32 such rows along y. Its threads are numbered x first, then cut into warps, so one warp holds eight rows.

In our Python below, `block_side(n)` rounds `n` down to a power of two, at most `MOST_THREADS`, which is 128. `ceil_div` divides and rounds up. If rows are longer than 2,048, and too few to occupy all `chip_threads` of the GPU, `split` shares each among `grid_y` blocks. Blocks cannot wait for each other, so a **second pass**, another launch, then adds up their results.
"""

# %% tags=["slide"]
lesson.launch_diff()

# %% [markdown] tags=["slide"]
"""
How do threads combine their totals? Within a warp, by a **shuffle**. `cuda.shfl_down_sync(ALL_LANES, value, d)` returns the `value` held by the lane `d` places higher, without touching memory. Every lane must make the call. Three rounds bring the sum of eight lanes to lane 0. What the other lanes end up with is of no use.
"""

# %% tags=["slide"]
ALL_LANES = 0xFFFFFFFF  # a bit for each lane that takes part


@cuda.jit
def show_rounds(table):
    lane = cuda.threadIdx.x
    value = table[0, lane]
    for turn, distance in enumerate((4, 2, 1)):
        value += cuda.shfl_down_sync(ALL_LANES, value, distance)
        table[turn + 1, lane] = value


table = np.zeros((4, 32), int)
table[0, :8] = 3, 1, 4, 1, 5, 9, 2, 6
simulate(show_rounds, 1, 32, table)
table[:, :8]

# %% [markdown] tags=["slide"]
"""
A shuffle cannot leave its warp. So where more than 32 threads share a row, each warp puts its total in a **slot** of shared memory, and more shuffles combine the slots. The patch changes that step too. `whole_warp` sums 32 lanes into lane 0, and `first_lanes` sums each group of `width` lanes into its first. (`op` chooses a sum or, say, a maximum.)

| Ours | Upstream's |
|:-|:-|
| `across_x` | `BlockXReduce` |
| `WARP` = 32, `TWO_WARPS` = 64 | `kWarpSize`, `2 * kWarpSize` |
| `rows`, `length` | `left_num`, `reduce_num` |

One more change is not shown: a thread now issues four loads before it waits for any, where it issued one.
"""

# %% tags=["slide"]
lesson.kernel_diff()

# %% [markdown]
"""
**Exercise 1.** On what you have seen so far: `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("launch.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 11

**Exercise 2.** How many blocks does the merged rule launch for 1,600,000 rows of 12? (`grid_y` is 1.)
"""

# %%
blocks = 100_000  # SOLUTION
check("launch.blocks", blocks)

# %% [markdown]
"""
**Exercise 3.** Whose launch does the patch leave as it was: `"many short rows"`, `"many rows of 1000"` or `"a few huge rows"`?
"""

# %%
unchanged = "many rows of 1000"  # SOLUTION
check("launch.unchanged", unchanged)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 15

We timed the merged kernel on a real GPU with each sensible block shape, up to the limit of 1,024 threads. Every square on the right does the same work on the same bytes.

Memory is fetched in aligned pieces of 32 bytes, one **transaction** each. When neighbouring lanes load neighbouring values, eight floats share one; such loads are **coalesced**.

1. On rows of 12, start from the old block and double y, again and again. What happens to the time?
2. The merged block has no idle lane, yet others beat it. What do their threads do more of?
3. Why not always give each row one thread? Try the last preset.
"""

# %% tags=["slide"]
lesson.explore_blocks()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. At first it halves with the number of blocks, even from (8, 4) to (8, 8), where neither has an idle lane. The old launch was waiting for the GPU to *start* its blocks. From (8, 16) on, starting the warps takes longer.
2. Loads. With one or two threads a row there are far fewer warps, and each does enough to repay its start.
3. Lanes that read different long rows are not coalesced: a transaction for each value, instead of one for eight. On short rows, the cache hides that.
</details>

## Build · minute 22

**Exercise 4.** Write a block reduction of your own. Each thread calls `block_sum` with its `value`, and the thread with `tx == 0` must return the total of its row. The others may return anything. Block sides are powers of two.

`slots` is shared memory. It has only 8 places, enough for one store by each warp. `device=True` marks a function that kernels call.
"""

# %% [markdown]
"""
<details><summary>Hint 1: a question</summary>

In a (4, 8) block, lane 4 belongs to the next row. What is the longest shuffle that lane 0 may use? Get such narrow blocks to pass first.
</details>
<details><summary>Hint 2: the idea</summary>

Start at half of `min(width, 32)`, and halve down to 1. If a row has several warps, the first lane of each stores its total at that warp's number in the block. After a barrier, thread 0 adds up its row's slots.
</details>
<details><summary>Hint 3: an outline</summary>

```python
distance = ...
while distance > 0:
    ...  # add a shuffle, and halve
if width > 32:
    warps = width // 32
    if tx % 32 == 0:
        slots[ty * warps + ...] = value
    ...  # wait
    if tx == 0:
        ...  # add the row's other slots
return value
```
</details>
"""


# %%
@cuda.jit(device=True)
def block_sum(value, slots):
    tx, ty, width = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x
    # BEGIN SOLUTION: raise NotImplementedError  # about 13 lines
    distance = min(width, 32) // 2
    while distance > 0:
        value += cuda.shfl_down_sync(ALL_LANES, value, distance)
        distance //= 2
    if width > 32:
        warps = width // 32
        if tx % 32 == 0:
            slots[ty * warps + tx // 32] = value
        cuda.syncthreads()
        if tx == 0:
            for warp in range(1, warps):
                value += slots[ty * warps + warp]
    return value
    # END SOLUTION


check("launch.block-sum", block_sum)

# %% [markdown] tags=["solution"]
"""
**Why.** The shuffles reach no further than the row is wide, so rows that share a warp stay apart. The barrier is inside an `if`, which is safe here because all of a block's threads have the same `width`. Only thread 0 reads, and only slots that were written. Remember that for the review.
"""

# %% [markdown]
"""
**Exercise 5.** Now write a better launch rule. It must cover every row with no spare block, using sides that are powers of two and at most 1,024 threads. On each recorded length, from 2 to a million, it must come within 1.5× of the best block. `grid_y` is chosen for you. `floor_power(n)` rounds down to a power of two, and gives at least 1.

<details><summary>Hint 1: a question</summary>

In the widget, find the best x for rows of 16, 128 and 1,024. About how many values does each thread get?
</details>
<details><summary>Hint 2: the idea</summary>

Choose x so that each thread has about 16 values, up to a limit. Then let y fill the block to 128 or 256 threads.
</details>
<details><summary>Hint 3: an outline</summary>

`block_x = min(floor_power(length // ...), ...)`. Get `block_y` by dividing, and `grid_x` with `ceil_div`.
</details>
"""


# %%
def launch_rule(rows, length):
    """Return block_x, block_y, grid_x."""
    # BEGIN SOLUTION: raise NotImplementedError  # 3 or 4 lines
    block_x = min(floor_power(length // 16), 256)
    block_y = 256 // block_x
    return block_x, block_y, ceil_div(rows, block_y)
    # END SOLUTION


check("launch.rule", launch_rule)

# %% [markdown] tags=["solution"]
"""
**Why.** Upstream gives a row as many threads as it can use, so on short rows each loads one or two values. This rule gives it as few as keep the loads coalesced. The kernel and the bytes are the same, but there are up to a sixteenth as many warps to start.
"""

# %% [markdown]
"""
## Break · minute 36

**Exercise 6.** We made five wrong versions of the merged code, each with one plausible slip. All five sum 64 rows of 1,024 correctly. Catch them all with at most five shapes, as `(rows, length)`, of up to 200,000 values each. To see the launch that a shape gets, call `plan_reduction(shape, 1, strategy="merged")`, and read its `block` and `grid`.

<details><summary>Hint 1: a question</summary>

Which launches can the merged rule produce that the old one never did?
</details>
<details><summary>Hint 2: the idea</summary>

There are three: several rows in one warp; several rows in a block, each of several warps; and one row in several blocks. Make both sides ragged.
</details>
<details><summary>Hint 3: an outline</summary>

An odd number of rows under 32 long; a few rows that get a (64, 2) block; and a row of a few thousand.
</details>
"""

# %%
shapes = [
    (64, 1024),
    # BEGIN SOLUTION: # your cases here
    (17, 12),
    (3, 100),
    (2, 2049),
    # END SOLUTION
]
check("launch.break", shapes)

# %% [markdown] tags=["solution"]
"""
**Why.** A launch rule sorts inputs into a few kinds, and a test of one kind says nothing about another. Read the kinds off the rule, and take a ragged shape from each. Only lengths from 64 to 127 get the (64, 2) block, so even a test with lengths 10, 1,000 and 100,000 misses it.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 42

Here are both versions on every recorded length, with your rule if it is valid. Where does the patch gain nothing, or lose?
"""

# %% tags=["slide"]
lesson.plot_rules(launch_rule)

# %% [markdown] tags=["slide"]
"""
The gain is at the two ends: short rows now share a block, and the few very long ones are split. From 128 to 4K the launch is unchanged, and only the four loads differ. They help a thread with many values, and are a small burden to a thread with one.

You can predict such a plot. A launch must start its blocks, start its warps and move its bytes. As with the floor in lesson 00, the slowest job sets the time. We fitted the three costs on half of the lengths, and plot the other half.
"""

# %% tags=["slide"]
lesson.cost_model()

# %% tags=["slide"]
lesson.plot_model()

# %% [markdown] tags=["slide"]
"""
All these launches move nearly the same bytes, so those that the model finds memory-bound form one column. Where it fails, it is too hopeful, because of what it does not count. It knows nothing of uncoalesced loads, nor that a few blocks leave most of the GPU with nothing to do.

Now check the author's three figures against our replay.
"""

# %% tags=["slide"]
lesson.plot_published()

# %% [markdown]
"""
The ranking agrees. The ratios differ, because the costs belong to the GPU.

- **Rows of 8,192** get the same launch on both sides, so we read their gain as the four loads.
- **Rows of 49.** Every four rows go from four blocks to one, with the same four warps. Only the cost of blocks is saved.
- **Rows of 12.** For every 16 rows, the old launch starts 16 blocks and the new one 4 warps. At our fitted costs, that is about 10 ns against 1 ns. Upstream's times imply 1.4 ns a block and 0.36 ns a warp.
"""

# %% [markdown]
"""
## Review · minute 50

The reviewer's question was about line 1: **why does the array grow from 32 slots to 64?** A block has only four warps, so four slots should do.
"""

# %%
lesson.kernel_diff()

# %% [markdown]
"""
**Exercise 7.** From the diff alone: what is the highest slot number that a (64, 2) block reads?
"""

# %%
highest_slot = 33  # SOLUTION
check("launch.highest-slot", highest_slot)

# %% [markdown] tags=["slide"]
"""
Now watch what each block touches. The merged rule launches at most 128 threads a block.

1. Which of its blocks overruns the old array?
2. Do the slots beyond its end affect the sum?
"""

# %% tags=["slide"]
lesson.explore_slots()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Only (64, 2). A (128, 1) block has no second row, and narrower rows touch no slot.
2. No. They are read and ignored, so a test of values would pass.
</details>
"""

# %% [markdown]
"""
**Exercise 8.** Which line of the diff would you put under an `if`, so that the array could shrink?
"""

# %%
line_to_guard = 9  # SOLUTION
check("launch.risky-line", line_to_guard)

# %% [markdown]
"""
**Exercise 9.** Decide again, `"approve"` or `"request changes"`, and write your comment. Answer the question for the next reader, with a shape, in digits, that shows it.
"""

# %%
verdict = "approve"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The 64 slots are for the read, not the writes: all 32 lanes read, so a (64, 2) block
reaches slot 33. The extra values never get to lane 0, so with 32 slots the sums could still look
right. Please say so in a comment, or guard the read, and test 3 rows of 100. Not blocking."""
# END SOLUTION
check("launch.review", verdict, comment)

# %% tags=["slide"]
lesson.review()

# %% [markdown] tags=["slide"]
"""
## Go further · after the hour

Our `tuned` version takes two steps beyond the patch:

1. **More values for each thread**: the rule of exercise 5, on the same kernel.
2. **Wide loads**: one instruction fetches four neighbouring floats. If a row is not a multiple of four floats, a block loads a tile of rows into shared memory as one run, and each thread sums its row from there.

The rivals are PyTorch and CuPy, which is NumPy for GPUs.
"""

# %% tags=["slide"]
lesson.plot_steps()

# %% [markdown]
"""
Short rows trouble a CPU too. NumPy starts its inner loop afresh for each row, while `reduce` handles eight neighbouring rows with each instruction.
"""

# %%
pairs = np.random.default_rng(0).random((1_000_000, 2), np.float32)
race({"NumPy": lambda: pairs.sum(axis=1), "reduce": lambda: reduce(pairs, "sum", axis=1)})

# %% [markdown]
"""
**Stretch.** The reviewer hoped to reuse this block reduction for softmax and batch norm, two layers that rescale a row by its own statistics. `companion.softmax` and `companion.batch_norm_statistics` do. Both need *every* thread to know the row's result, and both reduce twice: a maximum and then a sum, or a mean and then a variance.

Write that last step. Only thread 0 of each row holds the right `total`; return it from all of the row's threads. The check calls your function twice running, with the same `slots`.

<details><summary>Hint 1: a question</summary>

One warp has read its slot and started the second call. Another has not yet read. What does it find?
</details>
<details><summary>Hint 2: the idea</summary>

Readers must wait for the writer. The next writer must also wait for the readers.
</details>
<details><summary>Hint 3: an outline</summary>

Thread 0 stores to `slots[ty]`; a barrier; everyone loads; another barrier; return.
</details>
"""


# %%
@cuda.jit(device=True)
def share(total, slots):
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    # BEGIN SOLUTION: raise NotImplementedError  # about 6 lines
    if tx == 0:
        slots[ty] = total
    cuda.syncthreads()
    total = slots[ty]
    cuda.syncthreads()
    return total
    # END SOLUTION


check("launch.share", share)

# %% [markdown] tags=["solution"]
"""
**Why.** The first barrier stops a read from coming too early, and the second stops the next write from doing so. That one is easy to forget, because on a GPU the wrong order is rare. Upstream added this step in a later change, and its missing barrier in a later one still.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- Count a launch's blocks, warps and bytes. The slowest of the three sets its time.
- Busy lanes are not enough: each thread needs several loads, and neighbours must load neighbours.
- A launch rule sorts inputs into kinds. Test a ragged shape of each kind that is new.
- Size shared memory by the highest index that any thread *reads*, even if it ignores the value.

Next: [04 · Fusion dispatch](04-fusion-dispatch.ipynb), on how to review a patch that claims to change nothing.
"""
