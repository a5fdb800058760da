# %% [markdown] tags=["slide"]
"""
# 01 · Strided GEMM

In November 2017, a recurrent network crashed PaddlePaddle, a deep learning framework. Its matrix product refused to write into *part* of an array. The fix, [pull request 5976](https://github.com/PaddlePaddle/Paddle/pull/5976), added 23 lines. A reviewer asked whether the new path was as fast as the old one. The author promised timings, and it was merged without them.

In this hour you will answer that question, and find what else the review missed. You will learn to:

- find any value of a matrix in flat memory;
- predict when an extra copy matters;
- choose the inputs that break a matrix kernel.

It builds on bytes, FLOPs and `benchmark`, from [00 · Start here](00-start-here.ipynb). The [solved copy](solutions/01-strided-gemm.ipynb) has every answer.
"""

# %%
from functools import partial

import numpy as np

from companion import gemm
from companion.course import benchmark, check
from companion.course import strided_gemm as lesson

rng = np.random.default_rng(0)

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

**GEMM**, general matrix multiply, is the product as the BLAS linear algebra standard defines it:

> C ← alpha · A·B + beta · C, where A is M×K, B is K×N and C is M×N.

With beta = 1 it adds to C. With beta = 0 it replaces C, and BLAS promises that the old contents do not matter, so callers may pass uninitialised memory.

The network was a **GRU**, which updates a hidden state at each step of a sequence. It computes three arrays called gates, each of F columns, and keeps them side by side in one buffer. Two products add into two **bands** of its columns.
"""


# %% tags=["slide"]
def gru_step(gates, state, gate_weights, state_weights, strategy):
    """`gates` is batch × 3F, and already holds the input's share of each gate."""
    f = state.shape[1]
    first_band, second_band = gates[:, : 2 * f], gates[:, 2 * f :]
    gemm(state, gate_weights, out=first_band, beta=1, strategy=strategy)
    update, reset = np.hsplit(1 / (1 + np.exp(-first_band)), 2)
    gemm(reset * state, state_weights, out=second_band, beta=1, strategy=strategy)
    return (1 - update) * state + update * np.tanh(second_band)


# %% [markdown]
"""
Our `gemm` keeps every version from the review as a `strategy`. `"before"` and `"merged"` behave as PaddlePaddle's code did, and `"tuned"` is our own. Try a batch of 3, with F = 4.
"""

# %% tags=["slide"]
gates, state = rng.random((3, 12), np.float32), rng.random((3, 4), np.float32)
weights = rng.random((4, 8), np.float32), rng.random((4, 4), np.float32)

try:
    gru_step(gates.copy(), state, *weights, strategy="before")
except ValueError as error:
    print("before:", error)
print("merged:", gru_step(gates.copy(), state, *weights, strategy="merged")[0])

# %% [markdown] tags=["slide"]
"""
What is `ldc`? Memory is one long line, and a matrix is laid along it row after row. The distance from the start of one row to the start of the next is the row **stride**, which BLAS calls the **leading dimension**: `ldc`, for C. (In lesson 00's last kernel it was `pitch`.) So

> C[i, j] is at **offset** i · ldc + j from C's first value.

If ldc = N the rows touch, and C is **dense**, which NumPy and PyTorch call contiguous. A band is **strided**: it keeps its parent's ldc, so a gap follows each row. Here the gap holds another gate's live values. NumPy gives strides in bytes:
"""

# %% tags=["slide"]
band = gates[:, :8]
print(f"N = {band.shape[1]}, strides = {band.strides}, ldc = {band.strides[0] // band.itemsize}")

# %% [markdown] tags=["slide"]
"""
Here is the change, in our Python, where `device` is the CPU or a GPU. PaddlePaddle hands the arithmetic to Eigen, a C++ library. To follow [the original](https://github.com/PaddlePaddle/Paddle/pull/5976/files):

| Ours | Upstream's `EigenBlasGemm` |
|:-|:-|
| `raise ValueError` | `CHECK_EQ(N, ldc)`, which aborts the process |
| `Dense`, `Slice` | `c`, and `c.slice(...)`: N columns of an M×ldc matrix |
| `assign`, `add`, `blend` | `=`, `+=` and the general formula; `contract` is the product |
"""

# %% tags=["slide"]
lesson.diff()

# %% [markdown]
"""
**Exercise 1.** Give it the two minutes that a busy reviewer would. `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("gemm.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 10

**Exercise 2.** `gates` is 3×12, and C is its second band, `gates[:, 8:]`. At which offset from the start of `gates`, counted in values, is C[2, 1]?
"""

# %%
offset = 33  # SOLUTION
check("gemm.offset", offset)

# %% [markdown] tags=["slide"]
"""
That diff was not the first attempt. The first, our `"scratch_copy"`, is the fix that most of us would write: copy the band into a dense scratch array, run the old code there, and copy the result back.

**Exercise 3.** C is 1000×1000, in float32. How many bytes do those two copies move? Count reads and writes.
"""

# %%
extra_bytes = 16_000_000  # SOLUTION
check("gemm.scratch-bytes", extra_bytes)

# %% [markdown]
"""
**Exercise 4.** The product itself takes 2·M·N·K FLOPs: a multiply and an add for each term. With M and N fixed, do the copies take the largest share of the time when K is `"small"` or `"large"`, or is it `"the same"`?
"""

# %%
hurts_when_k_is = "small"  # SOLUTION
check("gemm.which-k", hurts_when_k_is)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 16

Why not simply delete the `ldc != n` test? Below is a kernel that assumes ldc = N. It passes the dense test.

1. Choose *A GRU's first band*, where F = 2. Whose values does it overwrite? Would anything crash?
2. Find a strided C on which it is still right. What does that tell you about tests?
"""

# %% tags=["slide"]
lesson.explore_stores()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. It overwrites the neighbouring gate, and every store stays inside the buffer. Nothing crashes; the network just gives worse answers.
2. One with a single row. There ldc is never used, so a test with a batch of one proves nothing about strides.
</details>

Now the cost. The copies run before and after the product, so their time adds to it. To stay simple, this model lets nothing overlap at all: unlike lesson 00's floor, it adds the product's own write of C to its arithmetic. Its second slider is the machine's balance, which you measured in lesson 00.

1. At your CPU's balance, how large must K be before the copies add less than 10%?
2. Does a machine with faster arithmetic make the copies matter more, or less?
"""

# %% tags=["slide"]
lesson.explore_cost()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. For each value of C, the copies move 16 bytes and the product does 2K FLOPs. To cost under 10%, K must be about 80 times the balance.
2. More, because the product shrinks and the copies do not. Small K is common: a 3×3 convolution over an RGB image is a GEMM with K = 27.
</details>

## Build · minute 23

**Exercise 5.** Write the GEMM that needs no copy. `a` and `b` are 2-D, and `c` is flat, as C++ sees it: it runs from C's first value to its last, gaps included.

- Store each value of C exactly once, and leave the gaps alone.
- Make no temporary as large as C. A row at a time is fine.
- Keep BLAS's promise: when beta is 0, the old C must not affect the result.
"""

# %% [markdown]
"""
<details><summary>Hint 1: a question</summary>

Where in `c` does C[i, j] live? And what is `0 * np.nan`?
</details>
<details><summary>Hint 2: the idea</summary>

Finish the sum over K in a variable, then store once, at `i * ldc + j`. Multiplying by beta = 0 does not erase a NaN, so that case must skip the read.
</details>
<details><summary>Hint 3: an outline</summary>

```python
for i in range(m):
    for j in range(n):
        total = ...  # alpha times row i of a against column j of b
        at = ...
        c[at] = total if ... else ...
```
</details>
"""


# %%
def strided_gemm(a, b, c, ldc, alpha, beta):
    (m, k), n = a.shape, b.shape[1]
    # BEGIN SOLUTION: raise NotImplementedError  # 5 to 8 lines
    for i in range(m):
        for j in range(n):
            total = alpha * sum(a[i, p] * b[p, j] for p in range(k))
            at = i * ldc + j
            c[at] = total if beta == 0 else total + beta * c[at]
    # END SOLUTION


check("gemm.strided-store", strided_gemm)

# %% [markdown] tags=["solution"]
"""
**Why.** `ldc` appears once, outside the sum, so its cost does not grow with K. The `beta == 0` branch is not an optimisation: uninitialised memory can hold NaN or infinity, and zero times either is NaN.

Reshaping `c` to M×ldc is tempting, and fails. The last row has no gap after it, so C may span only (M−1)·ldc + N values. The GRU's second band is just such a case.
"""

# %% [markdown]
"""
Right or wrong, here is where your own stores land. Run this again after each edit.

Python's integers cannot overflow, but in a GPU kernel `i * ldc` is often a 32-bit product, which wraps round on a large enough array. [10 · Triton offsets](10-triton-offsets.ipynb) reviews such a bug.
"""

# %%
lesson.explore_stores(strided_gemm)

# %% [markdown] tags=["slide"]
"""
## Break · minute 33

Now take the reviewer's seat. We wrote five patches with the same job as yours. All pass a friendly test (square, dense, alpha = 1, beta = 0), and all are wrong. In each, `row` is a view of row i of C.
"""

# %% tags=["slide"]
lesson.suspects()

# %% [markdown]
"""
**Exercise 6.** Add cases until every patch is caught. A `Case` takes, by keyword, `m`, `n`, `k` and `ldc` (up to 100), and optionally `alpha`, `beta` and `old_c`, a value with which to fill C beforehand. The check compares the whole buffer with the right answer, gaps included.

<details><summary>Hint 1: a question</summary>

Which branches, loop rounds and leftovers does the friendly case never reach?
</details>
<details><summary>Hint 2: the idea</summary>

0 and 1 hide faults, and so do round sizes. Try a gap, an N that is not a multiple of 4, a K longer than one chunk, other values of alpha and beta, and an uninitialised C, such as one full of NaN.
</details>
<details><summary>Hint 3: an outline</summary>

Two cases are enough. One is strided, with beta = 0 and `old_c=np.nan`. The other is strided and ragged, with a large K, and alpha and beta neither 0 nor 1.
</details>
"""

# %%
cases = [
    lesson.Case(m=4, n=4, k=4, ldc=4, alpha=1, beta=0),
    # BEGIN SOLUTION: # your cases here
    lesson.Case(m=2, n=4, k=1, ldc=6, alpha=1, beta=0, old_c=np.nan),
    lesson.Case(m=2, n=5, k=33, ldc=7, alpha=2, beta=0.5),
    # END SOLUTION
]
check("gemm.break", cases)

# %% [markdown] tags=["solution"]
"""
**Why.** Beta = 0 is a separate path with a promise of its own, so it gets a case of its own, over NaN. The other case makes everything awkward at once. Several faults need two conditions together, such as a gap *and* a nonzero beta, so varying one thing at a time would miss them.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 42

The reviewer asked: **for the same M, N and K, is a strided C as fast as a dense one?** Start as most authors would, with a big square. All strategies share one inner loop, so only the handling of C differs.
"""


# %% tags=["slide"]
def strided_against_dense(k, strategy):
    a, b = rng.random((1024, k), np.float32), rng.random((k, 1024), np.float32)
    dense, band = np.zeros((1024, 1024), np.float32), np.zeros((1024, 1088), np.float32)[:, :1024]
    return benchmark(
        {
            "dense": lambda: gemm(a, b, dense, strategy=strategy),
            "strided": lambda: gemm(a, b, band, strategy=strategy),
        }
    )


strided_against_dense(k=1024, strategy="merged")

# %% [markdown]
"""
That one timing would probably have ended the discussion. But you know where to look. The merged diff shows no copy; predict what a small K does to it.
"""

# %% tags=["slide"]
strided_against_dense(k=8, strategy="merged")

# %% [markdown]
"""
If striding itself is to blame, our tuned kernel will suffer too.
"""

# %%
strided_against_dense(k=8, strategy="tuned")

# %% [markdown]
"""
A small difference either way comes from how the rows fall in the cache, and cannot explain the gap above. That leaves a hidden copy, which we can catch allocating. `temporaries` counts the arrays of C's size that a call makes.
"""

# %% tags=["slide"]
a, band = np.ones((1024, 8), np.float32), np.zeros((1024, 1088), np.float32)[:, :1024]
for strategy in "scratch_copy", "slice", "merged", "tuned":
    calls = [partial(gemm, a, a.T, band, beta=beta, strategy=strategy) for beta in (0, 1)]
    replacing, adding = (lesson.temporaries(call, like=band) for call in calls)
    print(f"{strategy:>12}: {replacing} with beta = 0, {adding} with beta = 1")

# %% [markdown] tags=["slide"]
"""
The copy did not go away; it moved into the library. As we read Eigen's source of the time, it writes a product directly only into unbroken memory. Given a slice, or a sum such as `+=`, it fills a temporary first. So with beta = 1 the first attempt has two: its own and Eigen's. (`"slice"`, the second attempt, is the merged code without its dense branch.)

Here are the versions across K, on your CPU and on a GPU. Expect the shape of the model's curve, but not its heights: the model knows nothing of caches. Every time is divided by our own dense time, so the library's line also shows how much faster or slower it is anyway.
"""

# %% tags=["slide"]
lesson.plot_versions("cpu")

# %% tags=["slide"]
lesson.plot_versions("gpu")

# %% [markdown] tags=["slide"]
"""
So the reviewer's answer is: **in the merged code, a strided C is about as fast as a dense one only when K is large.** It does beat the first attempt, which copies C into its temporary as well as out. A kernel that stores through `ldc`, as yours does, copies nothing.

Be fair, though. How much did any of this matter to the GRU, where K = F? Here is a whole step at a realistic size.
"""

# %% tags=["slide"]
gates, state = rng.normal(size=(64, 1536)).astype("f4"), rng.random((64, 512), np.float32)
weights = [rng.normal(0, 0.04, (512, n)).astype("f4") for n in (1024, 512)]


def step_with(strategy):
    return lambda: gru_step(gates.copy(), state, *weights, strategy)


benchmark({strategy: step_with(strategy) for strategy in ("scratch_copy", "merged", "tuned")})

# %% [markdown] tags=["slide"]
"""
On a CPU, which is all that this code ran on, K = 512 leaves little to gain. The reviewer's worry was for the next caller, who might bring a small K and never know.

## Review · minute 52

One more thing. Give the merged code a C full of NaN, with beta = 0 and alpha = 2. Every result should be 4.
"""

# %% tags=["slide"]
ones = np.ones((2, 2), np.float32)
for strategy in "merged", "tuned":
    uninitialised = np.full((2, 3), np.nan, np.float32)[:, :2]
    print(strategy, gemm(ones, ones, uninitialised, alpha=2, beta=0, strategy=strategy).ravel())

# %%
lesson.diff()

# %% [markdown]
"""
**Exercise 7.** Which lines do arithmetic on the old C, and so keep its NaN, when beta is 0? Give a list of line numbers.
"""

# %%
risky_lines = [9, 17]  # SOLUTION
check("gemm.risky-lines", risky_lines)

# %% [markdown]
"""
**Exercise 8.** Decide again, `"approve"` or `"request changes"`, and write your comment to the author. A useful comment gives an input, what happens, what should happen, and whether it blocks the merge.
"""

# %%
verdict = "approve"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """This unblocks the GRU, thanks. Before merging, please add a test with M > 1 and
ldc > N that checks the gaps are untouched. Not blocking: the slice still goes through an M×N
temporary, so please time K = 8 as well as a square. Also, and older than this patch: alpha = 2,
beta = 0 over a C full of NaN gives NaN on lines 9 and 17, where BLAS gives 2·A·B."""
# END SOLUTION
check("gemm.review", verdict, comment)

# %% [markdown]
"""
Now read what really happened, and compare it with your first verdict.
"""

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

Your kernel and the tuned one do the same FLOPs. The difference is how often each value is loaded, and from where. Here are four compiled versions, one idea apart:

1. **Dot products**: your three loops. They walk down a column of B, so consecutive loads are far apart.
2. **Scaled rows**: swap the inner loops. Now one **vector** instruction handles several neighbouring values.
3. **Register tiles**: keep a small tile of C in **registers**, the processor's own few variables, for the whole sum.
4. **Tuned**: also **pack** pieces of A and B, copying them into the order in which tiles read them.
"""

# %%
lesson.plot_steps("cpu")

# %% [markdown]
"""
So the fast kernel makes copies too! But a packed value of B is then used by M rows, whereas a copied value of C is used once. Ask of any copy how much work it is spread over.

Below are the tuned inner loop and its store. `strip` and `panel` are the packed pieces of A and B, and `lanes` is the number of values in a vector, as a warp has 32. `splat` and `a_value` repeat one value across a vector, and `fma(x, y, z)` is x·y + z. Where does the store keep BLAS's promise?
"""

# %%
lesson.inner_loop("cpu")

# %% [markdown]
"""
A GPU climbs the same ladder. First each thread computes one result from global memory. Then each block loads tiles into shared memory, as you did in lesson 00. Finally each thread keeps 8×8 results in registers, and loads 16 bytes at a time. The last bar is the faster of PyTorch and CuPy, which is NumPy for GPUs. Both call cuBLAS, NVIDIA's own library. How a tile is laid out in shared memory matters too, and [09 · Memory traffic](09-memory-traffic.ipynb) shows why.
"""

# %%
lesson.plot_steps("gpu")

# %% [markdown]
"""
**Stretch.** Compute C = A·B, all 2-D, in 4×4 tiles. A tile may load at most 8 values from `a` and `b` for each step of K, and keeps none for the next tile. M and N need not be multiples of 4, and `c` is uninitialised, so do not read it. Here `a` and `b` count their loads, so they offer only `.shape` and square brackets; slices are fine.

<details><summary>Hint 1: a question</summary>

For one step of K, which values of A and B do a tile's 16 sums need?
</details>
<details><summary>Hint 2: the idea</summary>

Four from a column of A, and four from a row of B. `np.outer` forms all 16 products. Slices stop at an array's edge by themselves.
</details>
<details><summary>Hint 3: an outline</summary>

Loop over `i` and `j` in steps of 4. Start with `tile = 0`, so that it takes the shape of the first product. Add one outer product for each step of K, then assign it to `c[i : i + 4, j : j + 4]`.
</details>
"""


# %%
def tiled_gemm(a, b, c):
    (m, k), n = a.shape, b.shape[1]
    # BEGIN SOLUTION: raise NotImplementedError  # about 6 lines
    for i in range(0, m, 4):
        for j in range(0, n, 4):
            tile = 0
            for p in range(k):
                tile += np.outer(a[i : i + 4, p], b[p, j : j + 4])
            c[i : i + 4, j : j + 4] = tile
    # END SOLUTION


check("gemm.register-tile", tiled_gemm)

# %% [markdown] tags=["solution"]
"""
**Why.** A tile of side T loads 2T values and does T² multiply-adds, so its intensity grows with T until the registers run out. The GPU kernel stops at T = 8; `lesson.inner_loop("gpu")` shows this same outer product.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- A stride is nearly free. A copy made to avoid it is not, and a library may make one for you.
- Weigh what a patch adds against the work around it, then time the shape where that ratio is worst.
- Test a GEMM with a gap, several rows, ragged sizes, and NaN in C under beta = 0.
- Tell a fault that a patch brings from one that it inherits.

Next: [02 · Hit counts](02-hit-counts.ipynb).
"""
