# %% [markdown] tags=["slide"]
"""
# 09 · Memory traffic

In November 2025, llama.cpp merged a new kernel for copying a transposed tensor, in [pull request 16841](https://github.com/ggml-org/llama.cpp/pull/16841). It copies every value twice where the old one copied it once, and its author reported that it was two to four times as fast.

In this hour you will check that claim without a GPU, and review the kernel. You will learn to:

- predict what a load costs from its index;
- remove a bank conflict, by padding and by a swizzle;
- read registers, occupancy and Nsight Compute's output;
- tell which claims about speed the counts support.

It builds on [08 · Races](08-races.ipynb). The [solved copy](solutions/09-memory-traffic.ipynb) has every answer.
"""

# %%
import numpy as np

from companion.course import check, cuda
from companion.course import memory_traffic as lesson

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

A transpose does no arithmetic on its values, so its cost is mostly memory traffic. In the old kernel, neighbouring threads store neighbouring values of `y`. To do so, they must load down a column of `x`.
"""

# %% tags=["slide"]
# INCLUDE memory_traffic/direct.cu

# %% [markdown] tags=["slide"]
"""
The new kernel gives each block a 32×32 tile. Its warps copy rows of `x` into shared memory, wait at a barrier, and then copy the tile's columns out as rows of `y`. A block does that for up to 8 matrices, one on each turn of a loop. In the code, `&&` is `and`, and `size_t` is a 64-bit unsigned integer.

Both kernels are ours, with the structure of [upstream's](https://github.com/ggml-org/llama.cpp/pull/16841/files) `cpy_flt` and `cpy_flt_transpose`. The version `"before"` is `direct`, and `"merged"` is `tiled`.
"""

# %% tags=["slide"]
lesson.listing()

# %% [markdown]
"""
**Exercise 1.** `tiled` gave the right result in all 5,000 of our runs on a GPU. `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("traffic.first-verdict", first_verdict)

# %% [markdown] tags=["slide"]
"""
## Predict · minute 6

A warp's 32 lanes make one request to memory together. Global memory serves it in **sectors**, which are aligned pieces of 32 bytes, or 8 floats. (Lesson 03 called them transactions.) The request costs every sector that any lane touches, whether or not a cache holds it. So `x[lane]` costs 4 sectors, and is perfectly coalesced.

**Exercise 2.** `x` holds floats, and starts at a sector's edge. How many sectors does each of these loads cost a warp? Give a list of five numbers. This is C++, so `/` rounds down.

> `x[lane + 1]`, `x[2 * lane]`, `x[3 * lane]`, `x[lane / 8]`, `x[64 * lane]`
"""

# %%
sectors = [5, 8, 12, 1, 32]  # SOLUTION
check("traffic.sectors", sectors)

# %% [markdown] tags=["slide"]
"""
Shared memory has a different rule. It is made of 32 **banks**, and the float at index i is in bank i mod 32. In one step, called a **wavefront**, each bank can serve one float, to any number of lanes.

If lanes want *different* floats from one bank, they have a **bank conflict**, and must queue. The longest queue is the request's number of wavefronts.

**Exercise 3.** Now take the same five indices into a shared array of floats, `s`. How many wavefronts does each load take?
"""

# %%
wavefronts = [1, 2, 1, 1, 32]  # SOLUTION
check("traffic.wavefronts", wavefronts)

# %% [markdown]
"""
You can try any index on the emulator. Predict this one, and then try your own, with Python's `//` for division.
"""

# %%
lesson.probe(lambda lane: 12 * lane)

# %% [markdown]
"""
## Explore · minute 14

The emulator counts every request. Here is the old kernel on one 64×64 matrix, and then the new one. Compare the load sectors on line 7 of the first with those on line 18 of the second.
"""

# %%
x, y = np.ones((2, 64, 64), np.float32)
direct[16, 256](x, y, 1, 64, 64)

# %%
tiled = lesson.kernel("merged")
tiled[(2, 2, 1), (32, 8)](x, y, 1, 64, 64)

# %% [markdown] tags=["slide"]
"""
A 64×64 matrix fills 512 sectors. The old kernel asks for each of them eight times, and the new one asks once. Now look at one warp.

1. Choose *Ragged rows*. Why does a coalesced load cost 5 sectors?
2. Choose *Tiny matrices*. The lanes are out of order, but is anything wasted? What happens if you switch to `tiled`?
"""

# %% tags=["slide"]
lesson.explore_sectors()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Row 1 starts at float 33, which is not at a sector's edge, so the warp spills into a fifth.
2. Nothing is wasted, because only the set of sectors matters. `tiled` is worse here: 28 of its 32 lanes are idle, and it uses half of a sector.
</details>

The walk down a column has not gone away. It has moved into shared memory, at line 24. That is the reason for the `+ 1` on line 6, which adds an unused float, called **padding**, to each row of the tile.

1. Compare *No padding* with *As merged*. What does each extra float do to the next row's banks?
2. Is more padding better? Which paddings leave no conflict?
"""

# %% tags=["slide"]
lesson.explore_banks()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. It moves that row one bank further along. A column then visits all 32 banks, and 32 wavefronts become 1.
2. No, and only odd paddings leave none. A column takes as many wavefronts as the greatest common divisor of 32 and the row's length, so rows of 40 floats take 8.
</details>

## Build · minute 23

**Exercise 4.** Another kernel declares `float tile[16][32 + padding]`. Each warp loads two columns at once, as `tile[lane % 16][lane / 16]`. Give a padding with which that takes one wavefront. To test it with `lesson.probe`, write `tile[r][c]` as the index `r * (32 + padding) + c`.
"""

# %%
padding = 2  # SOLUTION
check("traffic.padding", padding)

# %% [markdown] tags=["slide"]
"""
Padding takes room, and moves the start of each row. A **swizzle** does neither: it keeps each row in its own 32 floats, but stores each row in a different order.

The usual tool is XOR, written `^`, which flips the bits of one number wherever the other has a 1. For any fixed k from 0 to 31, `i ^ k` rearranges the numbers 0 to 31 without repeating one.
"""

# %% tags=["slide"]
np.arange(8) ^ np.arange(4)[:, None]  # a row for each k

# %% [markdown]
"""
**Exercise 5.** The kernel below is right, but each column of its tile lies in one bank. Edit `place` so that neither a row nor a column has a bank conflict. The tile must stay at 32 × 32 floats.

<details><summary>Hint 1: a question</summary>

In the array above, no row repeats a number. Does any column?
</details>
<details><summary>Hint 2: the idea</summary>

`r * 32` does not affect the bank, so the bank is whatever you add to it. Make that depend on both `r` and `c`, and keep it below 32.
</details>
<details><summary>Hint 3: an outline</summary>

Return `r * 32 + (... ^ ...)`. Keep the brackets, because `^` binds less tightly than `+`.
</details>
<details><summary>On a Mac: the Python twin</summary>

Replace the whole cell with this, and edit it instead. The check is the same.

```python
@cuda.jit(device=True)
def place(r, c):
    # BEGIN SOLUTION: return r * 32 + c
    return r * 32 + (c ^ r)
    # END SOLUTION


@cuda.jit
def swizzled(x, y):
    tile = cuda.shared.array(1024, np.float32)
    lane, warp = cuda.threadIdx.x, cuda.threadIdx.y
    for r in range(warp, 32, 8):
        tile[place(r, lane)] = x[r * 32 + lane]
    cuda.syncthreads()
    for c in range(warp, 32, 8):
        y[c * 32 + lane] = tile[place(lane, c)]
```
</details>
"""

# %%
# INCLUDE memory_traffic/swizzled.cu

# %%
check("traffic.swizzle", swizzled)

# %% [markdown] tags=["solution"]
"""
**Why.** The bank is now `c ^ r`. Hold either one fixed, and the other takes it through all 32 banks. Rotating each row, with `(c + r) % 32`, works too. The price is some arithmetic on each index, and every access to the tile must use the same `place`.
"""

# %% [markdown]
"""
Here are your own kernel's banks. Run this again after each edit.
"""

# %%
lesson.explore_banks(swizzled)

# %% [markdown] tags=["slide"]
"""
## Break · minute 32

So far we have looked only at speed. Now read the merged kernel again, as lesson 08 taught you.

**Exercise 6.** Give a shape, `(matrices, rows, cols)`, on which it has a finding. `lesson.run("merged", shape)` will show you the finding itself.
"""

# %%
shape = (2, 32, 32)  # SOLUTION
check("traffic.race", shape)

# %% [markdown] tags=["slide"]
"""
Here are three patches that claim to mend it. Each is clean on two matrices of 32×32, and each is wrong.
"""

# %% tags=["slide"]
lesson.suspects()

# %% [markdown]
"""
**Exercise 7.** Add shapes until every patch has a finding. To read one, call, say, `lesson.run("A", shape)`.

<details><summary>Hint 1: a question</summary>

What never happens when the tile is full, there are two turns, and there is one block?
</details>
<details><summary>Hint 2: the idea</summary>

One patch needs a bounds guard to turn some threads away. One needs a third turn. One needs a second block along z, with two turns of its own.
</details>
<details><summary>Hint 3: an outline</summary>

One shape is enough: ten or more matrices, with sides that are not multiples of 32.
</details>
"""

# %%
shapes = [
    (2, 32, 32),
    # BEGIN SOLUTION: # your cases here
    (10, 5, 7),
    # END SOLUTION
]
check("traffic.break", shapes)

# %% [markdown] tags=["solution"]
"""
**Why.** Each constant in a kernel is an edge for a test to cross. Here those are the tile's side and the 8 turns of a block.
"""

# %% [markdown] tags=["slide"]
"""
The sound fixes are lesson 08's: a `"barrier"` at the end of each turn, or a `"second tile"` for the odd turns. Would testing have found the need for one? We checked 1,000 runs on each of five shapes. `"unpadded"` is the merged kernel without its `+ 1`.
"""

# %% tags=["slide"]
lesson.wrong_runs()

# %% [markdown]
"""
The merged kernel never failed. Yet without its padding, which should affect only its speed, it failed every run on the large batch. Our reading is that bank conflicts delay the reads for long enough to lose the race.

On two matrices of 32×32, racecheck reports lines 24 and 18 of the merged kernel. It repeats them because the compiler has **unrolled** the inner loops, writing out each one's body four times. Under the tool's timing, the test fails too.
"""

# %%
lesson.transcript("racecheck, merged")

# %% [markdown] tags=["slide"]
"""
## Measure · minute 41

On a GPU, the counts come from **Nsight Compute**, NVIDIA's kernel profiler. Its command is `ncu`, and `--metrics` names the hardware counters to read. Here it profiles both kernels on the 64×64 matrix, with the GPU's clocks left as they are. We have cut its progress lines and its warnings about clocks.
"""

# %% tags=["slide"]
lesson.transcript("ncu, counters")

# %% [markdown] tags=["slide"]
"""
Each launch has a heading, with its grid and block, and then a table. In a metric's name, `l1tex` is the multiprocessor's own cache and shared memory, `ld` and `st` are loads and stores, and `.sum` adds up all the multiprocessors. Here are these launches and others, with the emulator's count beside the GPU's.
"""

# %% tags=["slide"]
lesson.against_ncu()

# %% [markdown] tags=["slide"]
"""
On the small launches, every count is equal. On one that fills the GPU, the sectors are still equal, but there are about 5% more wavefronts than the addresses explain. So a small excess in a profile need not be a bank conflict.

**Registers**, which hold a thread's variables, can limit occupancy too. A multiprocessor divides its 65,536 among its threads, and it holds only whole blocks. The compiler decides how many each thread needs, and the GPU rounds that up to a multiple of 8.
"""

# %% tags=["slide"]
tiled.registers

# %% [markdown]
"""
**Exercise 8.** A block has 256 threads, and a multiprocessor has places for 64 warps. What occupancy do the merged kernel's registers allow, as a percentage?
"""

# %%
occupancy_percent = 62.5  # SOLUTION
check("traffic.occupancy", occupancy_percent)

# %% [markdown]
"""
Nsight Compute does the same arithmetic, and calls a multiprocessor an SM. Each *Block Limit* is the number of blocks that one resource has room for, and the smallest wins. *Achieved Occupancy* is what it measured on a large matrix. The estimated speedup is only the share of places that are empty, so do not read it as a promise.
"""

# %%
lesson.transcript("ncu, occupancy")

# %% [markdown] tags=["slide"]
"""
Here are the counts for every version. `"swizzled"` is the merged kernel with a swizzle in place of padding, and `"one turn"` gives each matrix its own blocks.
"""

# %% tags=["slide"]
lesson.counts(1, 64, 64)

# %% [markdown] tags=["slide"]
"""
**Exercise 9.** Which of these claims do the counts support? Try other small shapes above, such as `lesson.counts(64, 4, 4)`, and answer with letters, as in `"BC"`.

- **A.** On a 64×64 matrix, the tile cuts the load sectors to an eighth.
- **B.** So it reads an eighth as many bytes from the GPU's memory.
- **C.** Padding makes the kernel 32 times as fast.
- **D.** A swizzle would be faster than padding, because it has fewer bank conflicts.
- **E.** The second tile costs no occupancy.
- **F.** On a batch of 4×4 matrices, we should expect the old kernel to win.
"""

# %%
supported = "AEF"  # SOLUTION
check("traffic.claims", supported)

# %% [markdown] tags=["slide"]
"""
Now for the times. PyTorch's is for `y.copy_(x.transpose(1, 2))`. A plain copy moves the same bytes with no transpose, so it is about the best that we can hope for.
"""

# %% tags=["slide"]
lesson.plot_versions()

# %% [markdown] tags=["slide"]
"""
The author's claim holds for our kernel on large matrices, but the gains are smaller than the counts suggest. With an eighth of the load sectors it is only 2.3 times as fast, because caches served the old kernel's repeats: Nsight Compute saw both kernels read 268 MB from memory, which is the large matrix once. Padding made it 1.7 times as fast, and the swizzle gained nothing over it.

On 4×4 matrices the new kernel takes ten times as long, since only 16 of a block's 256 threads have work. **Counts tell you why a kernel should be faster, and which shapes to time. Only a timing gives the size of a gain.**

## Review · minute 54

**Exercise 10.** Give your verdict on the merged kernel, `"approve"` or `"request changes"`, and a comment. Name a **line**, an **input** and the **consequence**, and mention any lesser problem that does not block the merge. The check only looks for the first three. It cannot judge your reasoning, so compare yours with the comment that it then shows.
"""

# %%
lesson.listing()

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The gain on large matrices is real, thanks. But with 2 matrices of 32×32, line 18 can
overwrite the tile while another warp is still reading it at line 24, so y gets values of the wrong
matrix. Please add a second tile before merging. Not blocking: 4×4 matrices are much slower now."""
# END SOLUTION
check("traffic.review", verdict, comment)

# %% [markdown]
"""
Now read what really happened, and compare it with your first verdict.
"""

# %% tags=["slide"]
lesson.review()

# %% [markdown] tags=["slide"]
"""
## Go further · after the hour

There is a third way to mend a race between turns, which is to have only one. Look back at the table of counts, and predict which of these fixes is fastest on large matrices.
"""

# %%
lesson.fixes()

# %% tags=["slide"]
lesson.plot_fixes()

# %% [markdown] tags=["slide"]
"""
On large matrices the barrier costs 4% to 9%, and the second tile costs nothing. (It even gains, which none of our counts explains.) With one turn, the kernel needs few enough registers for full occupancy, and on the 64 matrices it comes within 1% of a plain copy. But a grid may have only 65,535 blocks along z, so a larger batch would need a second launch.

**Stretch.** Tuned kernels often load a `float4`, which is four neighbouring floats, and its address must be a multiple of 16 bytes. Shared memory serves such a load 8 lanes at a time, so it needs at least 4 wavefronts. In `float tile[32][32 + padding]`, each lane loads the `float4` at `tile[lane][0]`. Give a padding that needs only those 4. `lesson.probe` takes `wide=True`.
"""

# %%
wide_padding = 4  # SOLUTION
check("traffic.wide-padding", wide_padding)

# %% [markdown] tags=["slide"]
"""
## What to keep

- Read an index as a function of the lane. In global memory, count the sectors that it touches. In shared memory, find the busiest bank.
- Padding and swizzles both spread a column over the banks. Check either against every access to the tile.
- Counts explain a gain, and show where it will vanish. Ask for a timing there, and for one of a plain copy.
- When a patch brings in shared memory, ask for racecheck as well as `ncu`.

Next: [10 · Triton offsets](10-triton-offsets.ipynb).
"""
