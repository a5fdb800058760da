# %% [markdown] tags=["slide"]
"""
# 03 · Launch shapes

One sum in PaddlePaddle, a deep learning framework, took twelve times as long as in PyTorch. The arithmetic was fine. The trouble was the **launch shape**, also called the launch configuration: how the GPU's threads were arranged into blocks. [Pull request 34436](https://github.com/PaddlePaddle/Paddle/pull/34436) rearranged them, and reported a 15× speed-up. A reviewer approved it with a question that was never answered.
"""

# %% [markdown] tags=["slide"]
"""
In this hour you will learn to:

- predict a launch's time from its numbers of blocks, warps and bytes;
- write a block reduction, the step in which a block's threads add up their results;
- answer that reviewer.

It builds on the warps, lanes and shared memory of [00 · Start here](00-start-here.ipynb). The [solved copy](solutions/03-launch-shapes.ipynb) has every answer.
"""

# %%
import numpy as np

from companion import plan_reduction, reduce
from companion.course import benchmark, check, cuda, simulate
from companion.course import launch_shapes as lesson
from companion.course.launch_shapes import ceil_div, floor_power

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

A model adds a **bias**, an array of learned values, of shape `[512, 896, 4, 1]` to an array of shape `[512, 896, 4, 12]`. Broadcasting uses each bias value 12 times, so in training its gradient is the sum of 12 values.

Combining many values into one is a **reduction**. This one runs along the last axis, so we can treat the array as 1.8 million **rows** of 12 values, and ask for the sum of each row.
"""

# %% [markdown] tags=["slide"]
"""
On a GPU, several threads share the work of one row. With 8 of them, thread 0 adds values 0 and 8, thread 1 adds values 1 and 9, and so on. Each thread now holds a **partial sum**, and the threads must combine these into the row's total.

The code that chooses the block and the grid for a given array is the **launch rule**. Here is what upstream's old rule chose for this one.
"""

# %% tags=["slide"]
plan = plan_reduction((512, 896, 4, 12), axis=3, strategy="before")
print(f"{plan.grid[0]:,} blocks of {plan.block[0]} threads")

# %% [markdown] tags=["slide"]
"""
That is one block for each row, and each block uses only 8 of its warp's 32 lanes.

The patch lets a block handle several rows, by giving it a second axis. A **(4, 32)** block has 4 threads along x, which share one row, and 32 such rows along y. A thread's column and row in the block are `threadIdx.x` and `threadIdx.y`. The hardware numbers the threads along x first, and then cuts them into warps, so each warp of this block holds eight rows.
"""

# %% [markdown] tags=["slide"]
"""
The grid gains a second axis too. If the rows are longer than 2,048 values, and too few to keep the whole GPU busy, each row is split among several blocks. In an ordinary launch, blocks cannot wait for each other, so a **second pass**, which is another launch, adds up their partial sums.

Here is the launch rule in our Python, for an array of `rows` × `length` values.

| Name | Meaning |
|:-|:-|
| `block_side(n)` | `n` rounded down to a power of two, but at most `MOST_THREADS`, which is 128 |
| `ceil_div(a, b)` | `a` divided by `b`, rounded up |
| `split(...)` | How many blocks share each row. This is `grid_y`, and it is usually 1 |
| `chip_threads` | How many threads the GPU can hold at once |
"""

# %% tags=["slide"]
lesson.launch_diff()

# %% [markdown] tags=["slide"]
"""
How do threads combine their partial sums? Within a warp they use a **shuffle**, an instruction that passes values between lanes without touching memory. `cuda.shfl_down_sync(ALL_LANES, value, d)` returns the `value` of the lane that is `d` places higher. All 32 lanes must make the call, even those that do not need the result.

Below, each lane adds the value from 4 lanes away, then from 2, and then from 1. Each row of the output shows the lanes after one round. Three rounds bring the sum of eight values, 31, to lane 0. The other lanes end up with values that nobody uses.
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
A shuffle cannot reach another warp. So when more than 32 threads share a row, a **block reduction** takes three steps:

1. Each warp sums its own 32 lanes with shuffles. Our `whole_warp` does this.
2. Lane 0 of each warp stores that sum in its own element, or **slot**, of an array in shared memory. A barrier follows.
3. The lanes load the slots, and sum them with more shuffles. Our `first_lanes` does this: it leaves the sum of each group of `width` lanes in the group's first lane.

A row that fits within one warp needs only the shuffles of step 3.
"""

# %% [markdown] tags=["slide"]
"""
The patch changes the block reduction too, because each row of a block now needs slots of its own. In the diff, `op` says how to combine two values: by a sum or, say, a maximum.

| Ours | Upstream's |
|:-|:-|
| `across_x` | `BlockXReduce` |
| `WARP` = 32, `TWO_WARPS` = 64 | `kWarpSize`, `2 * kWarpSize` |
| `rows`, `length` | `left_num`, `reduce_num` |

One more change is not shown. A thread used to load one value and wait for it to arrive. It now starts four loads before it waits, so that their delays overlap.
"""

# %% tags=["slide"]
lesson.kernel_diff()

# %% [markdown]
"""
**Exercise 1.** On what you have seen so far, would you `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("launch.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 11

**Exercise 2.** Follow the merged launch rule, in the first diff, for 1,600,000 rows of 12 values. How many blocks does it launch? These rows are too short to be split, so `grid_y` is 1.
"""

# %%
blocks = 100_000  # SOLUTION
check("launch.blocks", blocks)

# %% [markdown]
"""
**Exercise 3.** For which array do the old and new rules choose the same launch: `"many short rows"`, `"many rows of 1000"` or `"a few huge rows"`?
"""

# %%
unchanged = "many rows of 1000"  # SOLUTION
check("launch.unchanged", unchanged)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 15

The launch shape also decides how memory is read. A GPU fetches global memory in aligned pieces of 32 bytes, and each fetch is a **transaction**. When neighbouring lanes load neighbouring floats, one transaction serves eight lanes, and the loads are **coalesced**. When each lane loads from a distant address, each needs a transaction of its own. [09 · Memory traffic](09-memory-traffic.ipynb) shows how to count this cost for any kernel.
"""

# %% [markdown] tags=["slide"]
"""
We timed the merged kernel on a real GPU with every sensible block shape, up to the hardware's limit of 1,024 threads. The left of the widget shows the lanes of one block. Each square on the right gives one block shape's time for the same array.

1. On rows of 12, start from the old block and double y, again and again. What happens to the time?
2. The merged block has no idle lane, yet other shapes are faster. What does each of their threads do more of?
3. Why not always give each row a single thread? Try the last preset.
"""

# %% tags=["slide"]
lesson.explore_blocks()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. At first the time halves whenever the number of blocks does. That holds even from (8, 4) to (8, 8), where neither block has an idle lane, so the old launch was limited by how fast the GPU can *start* blocks. From (8, 16) on, starting the warps is the limit instead.
2. Each thread does more loads. With one or two threads for each row there are far fewer warps, and each does enough work to repay the cost of starting it.
3. Neighbouring lanes then read different rows, so on long rows their loads are not coalesced, and each value costs a whole transaction. On short rows, the cache hides that cost.
</details>
"""

# %% [markdown] tags=["slide"]
"""
## Build · minute 22

**Exercise 4.** Write a block reduction of your own. Every thread of a block calls `block_sum` with its partial sum, `value`. A row has `width` threads, which all have the same `ty`. In each row, the thread with `tx == 0` must return the row's total, and the others may return anything. Both of the block's dimensions are powers of two.

`slots` is an array in shared memory. It has only 8 elements, which is enough for one store by each warp. `device=True` marks a **device function**: one that kernels call, and that is never launched itself.
"""

# %% [markdown]
"""
<details><summary>Hint 1: a question</summary>

In a (4, 8) block, lane 4 belongs to the next row. What is the longest shuffle that lane 0 may use? Get such narrow blocks to pass first.
</details>
<details><summary>Hint 2: the idea</summary>

Start with a shuffle distance of half of `min(width, 32)`, and halve it down to 1. If a row has several warps, the first lane of each warp then stores its sum in a slot. Use the warp's number within the block as the slot's index. After a barrier, the thread with `tx == 0` adds up its row's slots.
</details>
<details><summary>Hint 3: an outline</summary>

```python
distance = ...
while distance > 0:
    ...  # add a shuffled value, and halve the distance
if width > 32:
    warps = width // 32
    if tx % 32 == 0:
        slots[ty * warps + ...] = value
    ...  # a barrier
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
**Why.** The first shuffle reaches only half a row, so lane 0 of a row never takes in a value from the next row of its warp. The barrier is inside an `if`. That is safe here, because all of a block's threads have the same `width`, so either all of them reach it or none does.

Only the first thread of each row reads the slots, and it reads only slots that were written. Compare that with upstream's code when you come to the review.
"""

# %% [markdown]
"""
**Exercise 5.** Now write a better launch rule. You choose `block_x`, `block_y` and `grid_x`, and we choose `grid_y` for you.

- Both of the block's dimensions must be powers of two, with at most 1,024 threads in all.
- The grid must have just enough blocks to cover every row.
- The check looks your block up in our recorded times, for row lengths from 2 to a million. At each length, it may take at most 1.5 times as long as the best block.

You can use `ceil_div`, and `floor_power(n)`, which rounds down to a power of two and gives at least 1.

<details><summary>Hint 1: a question</summary>

In the widget, find the best x for rows of 16, 128 and 1,024. About how many values does each thread then load?
</details>
<details><summary>Hint 2: the idea</summary>

Choose x so that each thread loads about 16 values, but let x be no larger than a whole block. Then choose y so that the block has 128 or 256 threads.
</details>
<details><summary>Hint 3: an outline</summary>

Start with `block_x = min(floor_power(length // ...), ...)`. Divide the block's threads by that to get `block_y`, and use `ceil_div` to get `grid_x`.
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
**Why.** Upstream gives a row as many threads as it can use, so on short rows each thread loads only one or two values. This rule gives each thread about 16, and still gives a long row enough threads to coalesce its loads. The kernel and the bytes are the same, but the GPU may have as few as a sixteenth of the warps to start.
"""

# %% [markdown]
"""
## Break · minute 36

**Exercise 6.** We wrote five wrong versions of the merged code, each with one plausible bug. All five sum 64 rows of 1,024 values correctly. Find test shapes that make every one of them give a wrong sum. You may list up to five shapes, as `(rows, length)`, of up to 200,000 values each.

To see the launch that a shape gets, call `plan_reduction(shape, axis=1, strategy="merged")`, and read the result's `block` and `grid`.

<details><summary>Hint 1: a question</summary>

Which kinds of launch can the merged rule produce that the old one never did?
</details>
<details><summary>Hint 2: the idea</summary>

There are three new kinds. In the first, several rows share one warp. In the second, a block holds several rows, and each row has several warps. In the third, one row is split among several blocks. Try each kind, with a ragged number of rows and a ragged length.
</details>
<details><summary>Hint 3: an outline</summary>

Three shapes are enough: an odd number of rows that are shorter than 32; a few rows that get a (64, 2) block; and a row of a few thousand values.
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
**Why.** A launch rule sends different shapes down different code paths, and a test of one path says nothing about another. So read the rule, list its paths, and test a ragged shape for each. Guessing is not enough. Only lengths from 64 to 127 get the (64, 2) block, so even a test with lengths of 10, 1,000 and 100,000 misses it.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 42

Here are the old and merged versions at every row length that we recorded. The arrays all hold about the same number of values, so longer rows mean fewer rows. Your own rule is drawn too, if its launches are valid. Where does the patch gain nothing, or lose?
"""

# %% tags=["slide"]
lesson.plot_rules(launch_rule)

# %% [markdown] tags=["slide"]
"""
The patch gains at the two ends. Short rows now share a block, and the few very long rows are split among many blocks. For lengths from 128 to 4K the launch is unchanged, so the only difference is that each thread starts four loads at once. That helps a thread with many values to load, and slightly slows a thread with only one.
"""

# %% [markdown] tags=["slide"]
"""
You can predict such a plot without a GPU. A launch has three jobs: it must start its blocks, start its warps and move its bytes. The jobs overlap, so, as with the floor in lesson 00, the slowest one sets the time.

The model below needs the cost of one block, one warp and one byte. We fitted those three costs to half of the recorded row lengths. The plot tests the model on the other half.
"""

# %% tags=["slide"]
lesson.cost_model()

# %% tags=["slide"]
lesson.plot_model()

# %% [markdown] tags=["slide"]
"""
All of these launches move nearly the same bytes. So the model predicts the same time for every one that it finds memory-bound, and those points form a column.

Where the model fails, it predicts too short a time, for one of two reasons. First, it does not count the extra transactions of uncoalesced loads. Second, it ignores **occupancy**: the number of warps that the GPU is holding, as a fraction of the most that it can hold. A GPU hides the wait for memory by running other warps, and a grid of only a few blocks gives it too few.
"""

# %% [markdown] tags=["slide"]
"""
Now check the pull request's own claims. Its author timed three shapes, and we ran the same three on our version of the code.
"""

# %% tags=["slide"]
lesson.plot_published()

# %% [markdown]
"""
The three shapes rank in the same order in both sets of timings. The speed-ups differ in size, because each GPU has its own costs. The counts explain each one:

- **Rows of 8,192** get the same launch before and after the patch. So we put their speed-up down to starting four loads at once.
- **Rows of 49.** Four rows used to take four blocks of one warp each, and now take one block of four warps. The patch saves only the cost of starting blocks.
"""

# %% [markdown]
"""
- **Rows of 12.** For every 16 rows, the old launch is limited by starting 16 blocks, and the new one by starting 4 warps. At our fitted costs, that is about 10 ns against 1 ns. Working backwards from upstream's times gives their GPU 1.4 ns for a block and 0.36 ns for a warp.
"""

# %% [markdown]
"""
## Review · minute 50

The reviewer's question was about line 1 of the block reduction: **why does the shared array grow from 32 slots to 64?** A block has at most 128 threads, which is four warps, and each warp stores one sum. It seems that four slots should be enough.
"""

# %%
lesson.kernel_diff()

# %% [markdown]
"""
**Exercise 7.** Work it out from the diff: what is the highest index of `slots` that any thread of a (64, 2) block reads?
"""

# %%
highest_slot = 33  # SOLUTION
check("launch.highest-slot", highest_slot)

# %% [markdown] tags=["slide"]
"""
The widget shows which slots each row of a block writes and reads. Remember that the merged rule never launches a block of more than 128 threads.

1. Which of the merged rule's blocks would read past the end of the old array of 32 slots?
2. Do the values that it reads there affect the sum?
"""

# %% tags=["slide"]
lesson.explore_slots()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Only the (64, 2) block would. A (128, 1) block has no second row, and a row of 32 threads or fewer uses no slots.
2. No. Those values are read and then ignored, so a test of the results could pass. It would still be an out-of-bounds read, which is **undefined behaviour**: C++ promises nothing about a program that makes one.
</details>
"""

# %% [markdown]
"""
**Exercise 8.** Which line of the diff would you put under an `if`, so that four slots really would be enough? Give its number.
"""

# %%
line_to_guard = 9  # SOLUTION
check("launch.risky-line", line_to_guard)

# %% [markdown]
"""
**Exercise 9.** Decide again, `"approve"` or `"request changes"`, and write your comment. Answer the reviewer's question for the next person who reads this code, and give the numbers of a shape that shows the answer.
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

1. **More values for each thread.** It uses a rule like that of exercise 5, with the same kernel.
2. **Wide loads**, also called vectorised loads. One instruction fetches four neighbouring floats. If a row's length is not a multiple of four, the block first copies a tile of whole rows into shared memory, as one unbroken run. Each thread then sums its row from there.
"""

# %% [markdown] tags=["slide"]
"""
Shared memory has an access cost of its own, the bank conflict, which [09 · Memory traffic](09-memory-traffic.ipynb) explains.

The plot shows each step. Its baseline is the faster of PyTorch and CuPy, which is NumPy for GPUs.
"""

# %% tags=["slide"]
lesson.plot_steps()

# %% [markdown]
"""
Short rows are slow on a CPU too. NumPy pays to start its inner loop again for each row, however short the row is. Our `reduce` instead works on eight neighbouring rows with each vector instruction.
"""

# %%
pairs = np.random.default_rng(0).random((1_000_000, 2), np.float32)
benchmark({"NumPy": lambda: pairs.sum(axis=1), "reduce": lambda: reduce(pairs, "sum", axis=1)})

# %% [markdown]
"""
**Stretch.** The reviewer hoped to reuse this block reduction for softmax and batch norm, two layers that rescale a row by its own statistics. Our `companion.softmax` and `companion.batch_norm_statistics` do reuse it. In softmax, *every* thread needs the row's result, so the first thread must **broadcast** it to the others. Softmax also reduces twice: it takes a maximum, and then a sum.
"""

# %% [markdown]
"""
Write that broadcast. In each row, only the thread with `tx == 0` is given the right `total`, and all of the row's threads must return it. The check calls your function twice in a row, with the same `slots`.

<details><summary>Hint 1: a question</summary>

Suppose that one warp has read its slot, and has gone on to the second call. Another warp has not yet read the slot in the first call. What value might it find there?
</details>
<details><summary>Hint 2: the idea</summary>

You need two barriers. The readers must wait until the slot has been written, and the next call's writer must wait until they have all read it.
</details>
<details><summary>Hint 3: an outline</summary>

The thread with `tx == 0` stores `total` in `slots[ty]`. After a barrier, every thread loads that slot. After another barrier, each returns what it loaded.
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
**Why.** The first barrier stops a thread from reading the slot before it is written. The second stops the next call from overwriting the slot before every thread has read it. Leaving out either is a race condition. The second is easy to forget, because on a GPU the bad order is rare and the tests usually pass. Upstream added this broadcast in a later change, and its missing barrier in a later one still.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- Count a launch's blocks, warps and bytes. Whichever takes longest sets its time.
- Busy lanes are not enough. Each thread needs several values to load, and the loads must be coalesced.
- A launch rule chooses among code paths. Test a ragged shape on each path that is new.
- Size shared memory by the highest index that any thread *reads*, even if it ignores the value.
"""

# %% [markdown] tags=["slide"]
"""
Calling a block reduction twice with the same slots is a common cause of race conditions. [08 · Races](08-races.ipynb), in Part II, reviews a real one.

Next: [04 · Fusion dispatch](04-fusion-dispatch.ipynb), on how to review a patch that claims to change nothing.
"""
