# %% [markdown] tags=["slide"]
"""
# 12 · Attention

In late 2025, a model in llama.cpp answered long prompts with rows of question marks, but only on a GPU. [Pull request 17746](https://github.com/ggml-org/llama.cpp/pull/17746) fixed that by adding one constant to the attention kernels. A month later, the question marks were back. Could a reviewer have seen it coming?

In this hour you will learn to:

- derive the online softmax, on which fast attention rests;
- read a kernel that uses tensor cores;
- make a 16-bit accumulator overflow, and underflow;
- choose a test's tolerance, with a reason.

It builds on [06 · A real model](06-real-model.ipynb) and [08 · Races](08-races.ipynb), and takes the operators on bits from [11 · Quantised weights](11-quantised-weights.ipynb). The [solved copy](solutions/12-attention.ipynb) has every answer.
"""

# %%
import numpy as np

import companion
from companion.course import attention as lesson
from companion.course import check, cuda

# %% [markdown] tags=["slide"]
"""
## Predict · minute 0

Attention gives each key a **score** s, its dot product with the query, times a fixed scale that we leave out here. It then averages the keys' values v, with weights that grow as exp(s). (These attention weights are computed afresh for each query, and are not the model's trained weights.) Turning scores into such shares is called **softmax**.

> weight = exp(s − maximum), and result = Σ weight · v / Σ weight

Whatever we subtract from all the scores cancels in the division. Subtracting their maximum keeps every weight at or below 1, so `exp` cannot overflow.

But that seems to need every score first, and 32,000 queries by 32,000 keys make a billion of them. **FlashAttention** never stores them. It reads a tile of keys at a time, and keeps only the maximum and the two sums so far.
"""

# %% [markdown]
"""
**Exercise 1.** So far, the maximum is 2 and the weights add up to 3. The scores themselves are gone. One more key arrives, with a score of 4. What do the weights add up to now, with 4 as the maximum?
"""

# %%
new_total = 3 * np.exp(2 - 4) + 1  # SOLUTION
check("attention.rescale", new_total)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 5

That step is the **online softmax**: when the maximum rises, rescale what you have. Here are one query's maximum and its sum of weights, as the emulator runs this lesson's kernel.

1. Step through *A late spike*. What is left of the first 40 keys after tile 5?
2. Which scores make the sum largest? How large could it get?
"""

# %% tags=["slide"]
lesson.explore_tiles()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Almost nothing. One multiplication shrinks all their weights, just as if the maximum had been known from the start.
2. Equal scores, because every weight is then 1. The sum reaches the number of keys, so it grows with the length of the sequence, which is called the **context**.
</details>

## Build · minute 10

**Exercise 2.** Write the update for one query and one tile. `total` is the sum of the weights so far, and `acc`, the **accumulator**, is the sum of weight × value. `scores` and `values` are arrays with one number for each key. The state starts as `(-np.inf, 0, 0)`, and the caller divides `acc` by `total` at the end.

<details><summary>Hint 1: a question</summary>

Which of the three numbers were worked out with the old maximum?
</details>
<details><summary>Hint 2: the idea</summary>

Both sums were, so both need the factor from exercise 1. On the first tile it is exp(−∞) = 0, which needs no special case.
</details>
<details><summary>Hint 3: an outline</summary>

Find the new maximum, the factor and the tile's weights. Return the new maximum, and each sum times the factor, plus the tile's share.
</details>
"""


# %%
def update(maximum, total, acc, scores, values):
    """Returns the new (maximum, total, acc)."""
    # BEGIN SOLUTION: raise NotImplementedError
    new = max(maximum, scores.max())
    rescale, weights = np.exp(maximum - new), np.exp(scores - new)
    return new, total * rescale + weights.sum(), acc * rescale + weights @ values
    # END SOLUTION


check("attention.update", update)

# %% [markdown] tags=["solution"]
"""
**Why.** After each tile, both sums are what they would have been if `new` had been subtracted all along. Nothing is approximated. Notice that `acc` is not divided until the end, so it can be far larger than the result.
"""

# %% [markdown] tags=["slide"]
"""
For many queries at once, the scores and the accumulator are matrix products. A GPU has **tensor cores** for those. Their instruction, **mma**, has a whole warp compute c += a·b for small matrices. Ours takes a 16×8 `a` and an 8×8 `b`.

No lane holds a whole matrix. Each has a **fragment** of it, in registers. For `c`, lanes 0 to 3 hold row 0, with two neighbouring columns each. Lanes 4 to 7 hold row 1, and so on. Rows 8 to 15 then use the same lanes again.

**Exercise 3.** Which lane holds row 11, column 5?
"""

# %%
lane = 14  # SOLUTION
check("attention.lane", lane)

# %% [markdown] tags=["slide"]
"""
This picture shows where the emulator found each element. Here `a` holds 16 queries and `b` holds 8 keys, so `c` gets a row of scores for each query. `b` is drawn transposed, with a row for each key. How many lanes must cooperate to find one row's maximum? In which bits do their numbers differ?
"""

# %% tags=["slide"]
lesson.explore_fragments()

# %% [markdown]
"""
**Exercise 4.** Mend `row_max`, so that every lane gets the maximum of its whole row. `__shfl_xor_sync(~0u, m, gap)` returns the `m` of the lane whose number is this one's XOR `gap`.

<details><summary>Hint 1: a question</summary>

Lanes 12 to 15 share a row. Which gaps take lane 14 to another of them?
</details>
<details><summary>Hint 2: the idea</summary>

Those lanes differ only in their lowest two bits. After one exchange, each pair agrees. After a second, all four do.
</details>
<details><summary>Hint 3: an outline</summary>

Start with `float m = fmaxf(x, y);`. Take the larger of `m` and its shuffle with a gap of 1, and then do so with a gap of 2.
</details>
<details><summary>On a Mac: the Python twin</summary>

Replace the whole cell with this, and edit it instead. The shuffle is `cuda.shfl_xor_sync(0xFFFFFFFF, m, gap)`.

```python
@cuda.jit(device=True)
def row_max(x, y):
    # BEGIN SOLUTION: return max(x, y)
    m = max(x, y)
    m = max(m, cuda.shfl_xor_sync(0xFFFFFFFF, m, 1))
    return max(m, cuda.shfl_xor_sync(0xFFFFFFFF, m, 2))
    # END SOLUTION


@cuda.jit
def row_maxima(scores, out):
    for i in range(cuda.threadIdx.x, 64, 32):
        out[i] = row_max(scores[2 * i], scores[2 * i + 1])
```
</details>
"""

# %%
# INCLUDE attention/row_maxima.cu

# %%
check("attention.row-max", row_maxima)

# %% [markdown] tags=["solution"]
"""
**Why.** Gaps of 1 and 2 stay inside a group of four lanes. The five shuffles of a whole warp's reduction would mix eight different queries.
"""

# %% [markdown] tags=["slide"]
"""
## The change · minute 23

Here is the whole kernel, with the patch marked. Lines 3 to 12 only wrap the `mma` instruction, so you can skip them. A head's width is the length of each query, key and value, which is 8 here. A `half2` is two float16 values in one register, and a `float2` is two floats.

Line 23 makes the scores. Lines 25 to 32 are your `row_max` and `update`, where `__hmul2` multiplies two `half2`s. Line 34 finishes the update, by adding weights × values to `acc`. The weights are already in the lanes where that `mma` wants them, so they never touch memory. Each lane sums only its own weights, so line 37 adds up the row's four totals.

The code is ours, with the structure of [upstream's](https://github.com/ggml-org/llama.cpp/pull/17746/files) `flash_attn_ext_f16`. Their `KQ_max`, `KQ_rowsum` and `VKQ_C` are our `maximum`, `total` and `acc`.
"""

# %% tags=["slide"]
lesson.diff()

# %% [markdown] tags=["slide"]
"""
To save registers, `acc` is in **float16**, whose largest value is 65,504. A larger sum **overflows** to infinity. The patch adds a constant to the maximum. Upstream calls it the **offset**, though it has nothing to do with addresses. That shrinks every weight, and so both sums, by the same factor, which cancels in line 38. We call the old kernel `before`, and the patched one `merged`.

**Exercise 5.** The author reports almost no change in a model's perplexity, the measure of quality from lesson 11. What is your first verdict, `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("attention.first-verdict", first_verdict)

# %% [markdown] tags=["slide"]
"""
## Break · minute 29

Give every key the same score and the same value. The result should be that value, as `lesson.average(256, 100)` shows.

**Exercise 6.** Give a pair, `(keys, value)`, for which the old kernel overflows and the merged one does not. Use a multiple of 8 keys, up to 1,024.
"""

# %%
fixed_by_the_patch = (256, 400)  # SOLUTION
check("attention.overflow", fixed_by_the_patch)

# %% [markdown] tags=["slide"]
"""
So the patch helps. But a comment is a claim, and no compiler checks it.

**Exercise 7.** Read lines 13 and 14 again. How many times the room does the constant really give the accumulator?
"""

# %%
factor = np.exp(0.6931)  # SOLUTION
check("attention.factor", factor)

# %% [markdown]
"""
**Exercise 8.** Turn that into evidence. Give a pair that the comment promises to handle, and that overflows the merged kernel. The check also runs `corrected`, which has the constant of the follow-up, [pull request 18614](https://github.com/ggml-org/llama.cpp/pull/18614).
"""

# %%
still_broken = (256, 1000)  # SOLUTION
check("attention.promise", still_broken)

# %% [markdown] tags=["slide"]
"""
Why not take a huge offset, and be safe? Because float16 ends at the bottom too. Below 2⁻¹⁴ its values are **subnormal**, with fewer and fewer bits. The smallest is 2⁻²⁴. Below half of that, 2⁻²⁵, a number **underflows**: it rounds to zero. Line 32 rounds each weight in just that way.

**Exercise 9.** The first key has a value of 0, and its score leads 255 others, whose values are 4,000. Give a lead at which `corrected`, which divides the weights by 8, loses those keys altogether, but `before` does not.
"""

# %%
lead = 16  # SOLUTION
check("attention.underflow", lead)

# %% [markdown] tags=["slide"]
"""
Here are both ends of the range, on inputs like that one, with the lead and the value for you to choose. `float32` is the old kernel with a float32 accumulator.

1. From *Overflow*, try each version. Which survives *Larger values*?
2. From *Small weights*, do the same, and then raise the lead. Does `float32` cure this too?
"""

# %% tags=["slide"]
lesson.explore_range()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Only `float32`. An offset moves the range, and does not widen it.
2. No. Its weights are still rounded to float16 for the `mma`. It has no offset, so it loses them at the same lead as `before`.
</details>

Here are four patches to the corrected kernel. Each has a bug, although it gives the right result on one tile of zeros.
"""

# %% tags=["slide"]
lesson.suspects()

# %% [markdown]
"""
**Exercise 10.** Add up to five lists of scores, until every patch is more than 2% wrong on one. Each list needs a multiple of 8 scores, up to 128, and we supply the values. `lesson.compare(scores)` shows the results.

<details><summary>Hint 1: a question</summary>

With one tile of zeros, which steps of the online softmax have nothing to do?
</details>
<details><summary>Hint 2: the idea</summary>

One patch needs many tiles, and one needs very negative scores. One needs scores that differ within a tile. One needs a maximum that rises only a little.
</details>
<details><summary>Hint 3: an outline</summary>

Try `[0] * 128`, a tile of −30s, a tile that counts upwards, and a tile of zeros followed by one of 0.5s.
</details>
"""

# %%
tests = [
    [0] * 8,
    # BEGIN SOLUTION: # your cases here
    [0] * 128,
    [-30] * 8,
    [0, 1, 2, 3, 4, 5, 6, 7],
    [0] * 8 + [0.5] * 8,
    # END SOLUTION
]
check("attention.break", tests)

# %% [markdown] tags=["solution"]
"""
**Why.** Patches A and B are right in exact arithmetic, since any maximum cancels. They fail only when the weights underflow. Random scores near zero would never expose B.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 46

A float16 kernel never equals its reference, so a test needs a **tolerance**, the largest error that it accepts. Work one out before you look at the error, or you may only be excusing a bug.

One rounding to float16 changes a number by at most 2⁻¹¹ of itself. Lines 31 and 34 each round the accumulator once a tile. At worst, n such errors add up to n times one of them. If they fall at random, expect nearer √n times.

**Exercise 11.** A test has 256 keys with random scores, and values near 1. It divides the largest error by the largest result. Choose a tolerance that passes the corrected kernel with room to spare, and fails one that skips its last tile. In your reason, name the type that is rounded to, and say how many roundings add up.
"""

# %%
tolerance = 0.01  # SOLUTION
# BEGIN SOLUTION: reason = ...  # a sentence or two, in quotes
reason = "32 tiles make 64 roundings to float16: 0.004 if they are random, and 0.03 at worst."
# END SOLUTION
check("attention.tolerance", tolerance, reason)

# %% [markdown] tags=["slide"]
"""
Now measure. The table runs one warp of each version on such random inputs.
"""

# %% tags=["slide"]
lesson.measure()

# %% [markdown] tags=["slide"]
"""
The offset costs two instructions a tile, and gains nothing on these inputs. A float16 accumulator's error grows with the context, with or without it, so a tolerance holds only for its own length. The `float32` version is far more accurate, and with heads this narrow it takes no more registers.

Here is a real GPU on inputs like those of exercises 6 and 8, and on one that is too long for the emulator. In each row, the right result is the value itself.
"""

# %% tags=["slide"]
lesson.recorded_values()

# %% [markdown] tags=["slide"]
"""
The GPU overflows just where the emulator does. The last row shows a third limit, which no offset moves. In `before`, each tile adds 8 to the accumulator, but from 16,384 on, float16 has only multiples of 16. So the sum stalls there, at a quarter of its true size. An offset shrinks the step and the sum alike, so they stall at the same tile. (That is our kernel's limit. We have not tested upstream's, which can split the keys among warps and blocks.)

What would the fixes cost? Guess from the instruction counts above, and then look.
"""

# %% tags=["slide"]
lesson.timings()

# %% [markdown] tags=["slide"]
"""
The offset costs about 1%. The float32 accumulator costs a few percent, although it runs the fewest instructions, so a count is not a time.

Would NVIDIA's tools have warned us? Here is compute-sanitizer on the input that overflows the merged kernel. After it, Nsight Compute gives the registers and instructions of `before`, `corrected` and `float32`, in that order.
"""

# %% tags=["slide"]
lesson.transcript("memcheck", "ncu")

# %% [markdown] tags=["slide"]
"""
The sanitizer reports `0 errors` beside a result of `inf`. The emulator finds nothing either, as `lesson.findings("merged", 256, 1000)` shows. An overflow is legal arithmetic, so **only a test of the values can find it.**

The profile counts 4,096 warps of 512 tiles each. The first two counts differ by 4.2 million, which is again two instructions a tile.

## Review · minute 54

**Exercise 12.** Give your verdict on the merged patch, `"approve"` or `"request changes"`, and a comment. Name the **line**, the **input** (how many keys, and of what value) and the **consequence**, and say what you would change. The check looks only for the three things in bold, and cannot judge your reasoning.
"""

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The comment says 8 times the room, but line 14 is ln 2, which gives 2. With 256 keys
of equal score and values of 1000, the accumulator overflows and the result is inf. Please use
3 * ln 2, or mend the comment if 2 was meant, and add a test just inside the limit."""
# END SOLUTION
check("attention.review", verdict, comment)

# %% [markdown]
"""
Now read what really happened, and compare it with your first verdict.
"""

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

A fast kernel keeps this loop, and feeds it better. Several warps share each tile of keys through shared memory, with lesson 09's swizzle. Tiles are larger, so that one rescaling serves more keys. In decoding, where queries are few, blocks split the keys, and their partial results are joined by the same rescaling as in your `update`.

The package's `companion.attention` works that way. Its GPU kernel for many queries follows FlashAttention-2, a later version in which each warp keeps its own queries, and it keeps its accumulators in float32. Here is its online softmax, for a lane's row `r`. Can you find your `update` in it?
"""

# %%
lesson.inner_loop()

# %% [markdown]
"""
`largests`, `totals` and `sums` are your `maximum`, `total` and `acc`, and `_place` finds an element in the lane's fragments. Of each row, a lane holds `row_scores` scores and `row_sums` sums. The first loop and the two shuffles, `from_lane`, are your `row_max`. `shrink` is the factor from exercise 1, and `each` is an unrolled loop that multiplies the row's accumulators by it. The next line rescales the total. The last loop turns the scores into weights, which the caller then multiplies by the values with `mma`. The scores arrive multiplied by log₂ e, so `exp2`, which the GPU has an instruction for, gives the same weights as `exp`.

There is no offset, because a float32 accumulator has room up to 3 × 10³⁸. The CPU kernels accumulate in float32 too. Here they run on the float16 input that overflowed `merged`, whose result should be 1,000.
"""

# %%
q, k = np.zeros((16, 8), np.float16), np.zeros((256, 8), np.float16)  # so all scores are equal
v = np.full((256, 8), 1000, np.float16)
float(companion.attention(q, k, v)[0, 0])

# %% [markdown]
"""
The sum reached 256,000, but only the result was rounded to float16.

And the speed? Here is the GPU kernel against PyTorch, on 32 heads of width 128. **Causal** means that each query sees only the keys up to its own position.
"""

# %%
lesson.against_pytorch()

# %% [markdown]
"""
Ours is ahead of PyTorch's FlashAttention-2, which uses `mma` too. But the column marked only *PyTorch* is its default. On this GPU that is a kernel from NVIDIA's cuDNN library, and that beats both. It uses `wgmma`, a newer instruction in which four warps multiply together, straight from shared memory. When a pull request claims to beat a library, ask which of the library's kernels was timed.

**Stretch.** Why did upstream not simply use float32? Real heads are often 128 wide, so a warp's accumulator is 16×128. How many more 32-bit registers does each lane need for it in float32 than in float16?
"""

# %%
more_registers = 32  # SOLUTION
check("attention.registers", more_registers)

# %% [markdown] tags=["slide"]
"""
## What to keep

- When the running maximum rises, rescale both sums. Test with many tiles, rising scores and very negative ones.
- Ask for each accumulator's type, and for its largest value before the division.
- An offset buys room at the top with precision at the bottom. Test both ends.
- Work out a comment's numbers from the code, and a tolerance from the type and the length.

Next: [13 · Second exam](13-second-exam.ipynb).
"""
