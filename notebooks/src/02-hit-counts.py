# %% [markdown] tags=["slide"]
"""
# 02 · Hit counts

The fastest work is work that you skip. CANN, the kernel library of Huawei's Ascend accelerators, had a kernel that became slow on very long rows. The fix, [merge request 10096](https://gitcode.com/cann/ops-nn/pull/10096), stops keeping a tally that most callers never use. Leaving out such work is called **elision**.

The obvious way to write that fix passes every float32 test, and is badly wrong. In this hour you will learn to:

- prove when some work is safe to skip;
- predict which callers gain;
- write the test that a 16-bit kernel needs.

It builds on [00 · Start here](00-start-here.ipynb). The [solved copy](solutions/02-hit-counts.ipynb) has every answer.
"""

# %%
import numpy as np
from ml_dtypes import bfloat16

from companion import scatter_reduce
from companion.course import check
from companion.course import hit_counts as lesson

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

**Scatter-reduce** sends values to places. Each **update** `src[j]` goes to the **cell** `row[index[j]]`, which it **hits**. A **reduction** says how a cell combines its hits: `sum`, `prod`, `mean`, `amax` (the largest) or `amin`. There is also `replace`, which combines nothing: the last hit simply wins.

The cell's own old value, called **self**, normally takes part. With `include_self=False` it is left out, though a cell with no hits keeps it. Below, cell 0 is hit by 2 and 6. (The argument `0` is the axis to scatter along.)
"""

# %% tags=["slide"]
row, index, src = np.float32([10, 20, 30]), [0, 2, 0], [2, 5, 6]

for reduce in "sum", "mean":
    for include_self in True, False:
        result = scatter_reduce(row, 0, index, src, reduce, include_self=include_self)
        print(f"{reduce:>4}, include_self={include_self!s:5}", result)

# %% [markdown] tags=["slide"]
"""
To do this, upstream's kernel keeps a **hit count** for each cell. Here is its method for one row. `counts` is scratch memory, which still holds the last row's numbers.
"""

# %% tags=["slide"]
COMBINE = {"sum": np.add, "mean": np.add, "prod": np.multiply, "amax": max, "amin": min}


def scatter_row_before(row, index, src, reduce, include_self, counts):
    counts[:] = 0
    for cell, value in zip(index, src, strict=True):
        replaces = not include_self and counts[cell] == 0
        row[cell] = value if replaces else COMBINE[reduce](row[cell], value)
        counts[cell] += 1
    if reduce == "mean":
        row /= np.maximum(counts + include_self, 1)


# %% [markdown]
"""
**Exercise 1.** Before you see the patch, derive its table. Return True for the reductions, with and without self, where this method's result depends on `counts`. `"replace"` just stores each value.

<details><summary>Hint 1: a question</summary>

Writing a variable changes no result unless something reads it. Which lines read `counts` in order to decide or compute a cell?
</details>
<details><summary>Hint 2: the idea</summary>

There are two readers: the test for a first hit, and the division. Each runs under its own condition.
</details>
<details><summary>Hint 3: an outline</summary>

Return False for `"replace"`. Otherwise join those two conditions with `or`.
</details>
"""


# %%
def needs_counts(reduce, include_self):
    # BEGIN SOLUTION: raise NotImplementedError  # 1 to 3 lines
    return reduce != "replace" and (reduce == "mean" or not include_self)
    # END SOLUTION


check("counts.table", needs_counts)

# %% [markdown] tags=["solution"]
"""
**Why.** To show that some work is safe to skip, list everything that reads its result. A mean reads the count in order to divide. Leaving self out reads it in order to recognise the first hit. Nothing else does.

| | With self | Without |
|:-|:-|:-|
| sum, prod, amax, amin | no | **yes** |
| mean | **yes** | **yes** |
| replace | no | no |
"""

# %% [markdown] tags=["slide"]
"""
The real kernel makes one more decision. For the 16-bit types, float16 and bfloat16, it **widens** each value: it converts the row to float32, reduces there, and rounds back once. Here are both decisions in our Python, `before` the patch and as `merged`. The `Plan` just carries them to the loop.

| Ours | Upstream's `ScatterElementsV2` |
|:-|:-|
| `needs_counts` | `NeedHitCount()` |
| `widens` | `IsCastFloat()` |
| `is_reduction` | `IsReduceMode()` |
"""

# %% tags=["slide"]
lesson.diff()

# %% [markdown]
"""
**Exercise 2.** A patch about counters has also touched the line about 16-bit floats. `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("counts.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 12

**Exercise 3.** A row has 100,000 cells and gets 1,000 updates. A counter is 4 bytes. How many bytes of *counters* does the old kernel read and write, for a sum that includes self?
"""

# %%
counter_bytes = 408_000  # SOLUTION
check("counts.counter-bytes", counter_bytes)

# %% [markdown]
"""
Call such a row **wide**: it has far more cells than updates. (Widening was about bits, and is another matter.) A **crowded** row has at least as many updates as cells. A call works **in place** if it changes its input, and **out of place** if it fills a separate array.

**Exercise 4.** Which sum gains most from the patch: `"wide, in place"`, `"wide, out of place"` or `"crowded"`?
"""

# %%
gains_most = "wide, in place"  # SOLUTION
check("counts.where", gains_most)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 17

Five updates arrive at one row. Each moves 20 bytes: an index of 8, a value of 4, and its cell, read and written. The orange bars are bytes of counters.

1. With the old kernel, from what width does zeroing alone outweigh the updates?
2. Why not delete the counters altogether? Find the settings where that goes wrong.
3. Find a setting where the merged kernel saves nothing on a wide row.
"""

# %% tags=["slide"]
lesson.explore_counters()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. From 26 cells (32 on the slider), about five for each update.
2. With no counters, a mean has nothing to divide by and self cannot be left out.
3. In those same settings, the merged kernel still zeroes the whole row.
</details>

## Build · minute 23

**Exercise 5.** Write the elision. Start from a copy of `scatter_row_before`'s body. Change `row` in place, with the same results, but make no write to `counts` when your table says that they are not needed. The check tries `sum`, `amax` and `mean`.
"""

# %% [markdown]
"""
<details><summary>Hint 1: a question</summary>

How many lines write to `counts`? Which of them costs most on a wide row?
</details>
<details><summary>Hint 2: the idea</summary>

Decide once, before the loop. Then guard both the zeroing and the increment with that decision.
</details>
<details><summary>Hint 3: an outline</summary>

```python
counted = ...
if counted:
    ...
for cell, value in zip(index, src):
    ...  # as before
    if counted:
        ...
...  # the mean, as before
```
</details>
"""


# %%
def scatter_row(row, index, src, reduce, include_self, counts):
    # BEGIN SOLUTION: raise NotImplementedError  # about 10 lines
    counted = reduce == "mean" or not include_self
    if counted:
        counts[:] = 0
    for cell, value in zip(index, src, strict=True):
        replaces = not include_self and counts[cell] == 0
        row[cell] = value if replaces else COMBINE[reduce](row[cell], value)
        if counted:
            counts[cell] += 1
    if reduce == "mean":
        row /= np.maximum(counts + include_self, 1)
    # END SOLUTION


check("counts.elide", scatter_row)

# %% [markdown] tags=["solution"]
"""
**Why.** Both writers are guarded. Both readers already run only when `counted` is true, so they never see the leftovers. A reviewer checks an elision in just that way: every reader's condition must imply the writers'.
"""

# %% [markdown] tags=["slide"]
"""
## Break · minute 31

Now make that same fix to the real kernel, in the obvious way: narrow the one **predicate**, or yes-or-no test, and touch nothing else.

```python
needs_counts = reduction != REPLACE and (reduction == MEAN or not include_self)
widens = is_16_bit and needs_counts  # unchanged, so not even in the diff
```

`lesson.drops_updates` models upstream's kernel with that patch. Here it meets a thorough float32 test.
"""

# %% tags=["slide"]
rng = np.random.default_rng(0)
row, index, src = (
    rng.random(50, np.float32),
    rng.integers(50, size=200),
    rng.random(200, np.float32),
)

for reduce in COMBINE:
    for include_self in True, False:
        want = scatter_reduce(row, 0, index, src, reduce, include_self=include_self)
        assert np.allclose(lesson.drops_updates(row, index, src, reduce, include_self), want)
print("All 10 modes pass in float32.")

# %% [markdown]
"""
Now add 1 and 1 to a float16 cell that holds 5. Read the two lines of the patch again: what is `widens` for this call?
"""

# %% tags=["slide"]
lesson.drops_updates(np.float16([5]), [0, 0], [1, 1], "sum")

# %% [markdown] tags=["slide"]
"""
The updates have vanished, with no error. **One predicate was answering two questions**: "are counts needed?" and "is this a reduction?" They had the same answer until the patch. Now a plain sum is not widened, and as we read upstream's kernel, it has no 16-bit arithmetic to fall back on.

Suppose that it had. `lesson.rounds_each_step` is that milder, imagined version. It gets 5 + 1 + 1 right. What about 2048 + 1 + 1?
"""

# %% tags=["slide"]
for start in np.float16([5]), np.float16([2048]):
    in_16_bits = lesson.rounds_each_step(start, [0, 0], [1, 1], "sum")
    widened = scatter_reduce(start, 0, [0, 0], [1, 1], "sum")
    print(f"{start[0]:g} + 1 + 1 = {in_16_bits[0]:g} in 16 bits, {widened[0]:g} widened")

# %% [markdown]
"""
A float16 has 11 significant bits, so from 2048 upwards it holds only even numbers. 2049 rounds back to 2048, twice. A bfloat16 has 8, and stalls at 256. A test with small numbers, or a loose tolerance, sees none of this. A 16-bit sum can overflow as well as stall, as it does in [12 · Attention](12-attention.ipynb).

**Exercise 6.** Write the missing test. It is given a function `scatter(row, index, src, reduce, include_self=True)`, which returns a new row of `row`'s type. Use `assert`, and make a bfloat16 row with `np.array([1, 2], bfloat16)`. Your test must accept the correct kernel, and reject six wrong ones: the two above, and four other careless elisions.

<details><summary>Hint 1: a question</summary>

Which two decisions can this patch get wrong, and for which types and modes?
</details>
<details><summary>Hint 2: the idea</summary>

Test widening where there are no counts, in each 16-bit type, with a sum that stalls. Then test each of the two reasons for counts by itself.
</details>
<details><summary>Hint 3: an outline</summary>

Four asserts: a float16 sum from 2048; a sum from `np.array([256], bfloat16)`; a mean with self; and a sum without self, on a cell that is not zero.
</details>
"""


# %%
def test_scatter(scatter):
    assert scatter(np.float32([5]), [0, 0], [1, 1], "sum")[0] == 7
    # BEGIN SOLUTION: raise NotImplementedError  # about 4 more asserts
    assert scatter(np.float16([2048]), [0, 0], [1, 1], "sum")[0] == 2050
    assert scatter(np.array([256], bfloat16), [0, 0], [1, 1], "sum")[0] == 258
    assert scatter(np.float32([1]), [0, 0], [2, 6], "mean")[0] == 3
    assert scatter(np.float32([1]), [0, 0], [2, 6], "sum", include_self=False)[0] == 8
    # END SOLUTION


check("counts.test", test_scatter)

# %% [markdown] tags=["solution"]
"""
**Why.** 2050 and 258 are exact in their types, so these asserts need no tolerance, and one input catches both the dropped updates and the rounding. The last two each have just one reason to count. A mean without self has both, and would pass if either were forgotten.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 42

Here are the compiled kernels, on wide rows (131,072 cells and 1,024 updates) and on crowded ones. `before` and `merged` share their inner loop with `tuned`, our own version. Find the case that you predicted, and the cases where the patch gains little or nothing.
"""

# %% tags=["slide"]
lesson.plot_gain("cpu")

# %% tags=["slide"]
lesson.plot_gain("gpu")

# %% [markdown] tags=["slide"]
"""
Out of place, copying the row costs more than its counters did. A crowded row saves only the increments, which is a modest gain at best. A mean still counts, so there `merged` is `before`.

Even the best gain of `merged` on a CPU is far below what bytes suggest: in exercise 3, (408,000 + 20,000) ÷ 20,000 is about 21×. A CPU zeroes many counters with each instruction, in cache, while each update waits for a distant cell. Upstream's kernel zeroes **one counter at a time**. It also cuts the row into chunks of 22,790 cells, each of which scans every index.
"""

# %% [markdown] tags=["slide"]
"""
We have no Ascend, so this is a model that counts steps: one to zero or raise a counter, one to scan an index and one to apply an update. The row is loaded and stored in bulk, at a rate that we must guess, on the third slider. Does the guess change the conclusion?
"""

# %% tags=["slide"]
lesson.explore_ascend()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answer</summary>

The size of the gain depends on the guess, but its shape does not: several times or more on a wide row with up to a thousand updates, and under 2× on a crowded one. With tens of thousands, every chunk's scan of the index swamps the saving. A timing from one kind of processor does not transfer to another. The count of skipped work does.
</details>

## Review · minute 51

Here is the patch again.
"""

# %%
lesson.diff()

# %% [markdown]
"""
**Exercise 7.** A colleague wants the patch smaller, and asks to undo "the unrelated clean-up". Which one line must you defend? Give its number.
"""

# %%
line_to_defend = 3  # SOLUTION
check("counts.risky-line", line_to_defend)

# %% [markdown]
"""
**Exercise 8.** Decide again, `"approve"` or `"request changes"`, and write your comment, with an input to try. The patch comes with no test.
"""

# %%
verdict = "approve"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The table is right, and thank you for separating the two predicates. Please pin that
with a test: a float16 sum of 2048 + 1 + 1 with include_self must give 2050, and a bfloat16 sum of
256 + 1 + 1 must give 258. Not blocking: a mean on a wide row still zeroes every counter."""
# END SOLUTION
check("counts.review", verdict, comment)

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

In the plots, `tuned` gains even on the wide mean. It takes the same idea two steps further:

1. **Leaving self out needs no counts.** A first pass sets each cell that will be hit to a neutral value: 0 for a sum, −∞ for a maximum.
2. **A mean needs only the counters that are hit.** The index says which those are.

Below is the inner step that all three versions share. It is the body of your loop: `totals` is your `row`, and `accumulate` is your `COMBINE`. `np.uintp` tells numba that an index is never negative, which saves a test.
"""

# %%
lesson.inner_loop()

# %% [markdown]
"""
On a GPU, two threads may hit one cell at once, which would be a race condition ([08 · Races](08-races.ipynb) is about those). So each update is **atomic**: its read and write cannot be interleaved with another's. Atomics are cheaper in shared memory. When every cell must be visited anyway, a block therefore loads a chunk of the row there, and keeps its counters there too. That is why the counters cost so little in the GPU's out-of-place cases.
"""

# %% [markdown]
"""
**Stretch.** Write step 2: a mean that includes self, with at most three writes to `counts` for each update. Nothing else may grow with the width of the row either, so make no array of that length, and no loop over its cells.

<details><summary>Hint 1: a question</summary>

If you divide while walking through `index`, what happens to a cell that appears twice?
</details>
<details><summary>Hint 2: the idea</summary>

Walk `index` three times: to zero, to accumulate and to divide. After dividing a cell, leave its counter so that a second division changes nothing.
</details>
<details><summary>Hint 3: an outline</summary>

In the last pass, divide by `counts[cell] + 1`, and then set `counts[cell] = 0`.
</details>
"""


# %%
def wide_mean(row, index, src, counts):
    # BEGIN SOLUTION: raise NotImplementedError  # about 7 lines
    counts[index] = 0
    for cell, value in zip(index, src, strict=True):
        row[cell] += value
        counts[cell] += 1
    for cell in index:
        row[cell] /= counts[cell] + 1
        counts[cell] = 0
    # END SOLUTION


check("counts.wide-mean", wide_mean)

# %% [markdown] tags=["solution"]
"""
**Why.** No loop runs over the row, so its width has left the cost. Zeroing a counter after use makes any repeat divide by one.
"""

# %% [markdown] tags=["slide"]
"""
Who needs all this? A graph neural network replaces each node's features by the mean over its neighbours, which is one scatter-reduce. Below, 10,000 people belong to two groups. Each has one noisy clue to their group, and four friends in five are from their own.
"""

# %% tags=["slide"]
group = np.arange(10_000) % 2
clue = (2 * group - 1 + rng.normal(0, 2, 10_000)).astype(np.float32)
person = rng.integers(10_000, size=200_000)  # each friendship sends one clue to one person
friend = 2 * rng.integers(5_000, size=200_000) + (group[person] ^ (rng.random(200_000) < 0.2))

averaged = scatter_reduce(clue, 0, person, clue[friend], "mean")
for name, evidence in ("their own clue", clue), ("the mean over friends", averaged):
    print(f"Group guessed from {name}: {np.mean((evidence > 0) == group):.0%} right")

# %% [markdown] tags=["slide"]
"""
## What to keep

- Work is safe to skip when you have listed its readers, and none of them runs.
- When a predicate changes meaning, read all its callers. The broken one may not be in the diff.
- Ask which cost grows with the width and which with the work; then ask who has that shape.
- Test 16-bit kernels with numbers that 16 bits cannot add.

Next: [03 · Launch shapes](03-launch-shapes.ipynb), where the same work runs 15 times faster when it is divided among the threads differently.
"""
