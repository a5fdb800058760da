# %% [markdown] tags=["slide"]
"""
# 10 · Triton offsets

In July 2026, a contributor to Dion, Microsoft's library of optimisers, reported that its Triton kernels gave NaN under some settings. The fix, [pull request 102](https://github.com/microsoft/dion/pull/102), adds one **cast**, which is a conversion to another type. But the tensor that shows the bug takes 5 GB. How do you check such a patch on a laptop?

In this hour you will learn to:

- read a Triton kernel, and find a missing mask;
- find the product that overflows, and reject a cast in the wrong place;
- prove the fault on a huge tensor, without the memory for one.

It builds on strides, from [01](01-strided-gemm.ipynb), and on the emulator, from [08](08-races.ipynb). You do not need Triton installed. The [solved copy](solutions/10-triton-offsets.ipynb) has every answer.
"""

# %%
import re

import numpy as np
import psutil

from companion.course import check
from companion.course import triton_offsets as lesson

# %% [markdown] tags=["slide"]
"""
## Reading Triton · minute 0

**Triton** is a language for kernels that looks like NumPy. In CUDA you write what one thread does. In Triton you write what one block does, to whole vectors, and the compiler shares the work among threads.

| In Triton | It means |
|:-|:-|
| `tl.program_id(0)` | `blockIdx.x`. A block is called a **program** |
| `BLOCK: tl.constexpr` | A constant, like a template parameter |
| `tl.arange(0, BLOCK)` | A vector, whose length must be a power of two. We call its places lanes, though they are not threads |
| `x + offsets` | A vector of pointers. Offsets and strides count values, not bytes |
| `mask=`, `other=` | A **mask** switches lanes off. They touch no memory, and a load gives them `other` |

This kernel doubles a matrix. A launch gives a grid, but no number of threads: here, 3 programs across each of 2 rows.
"""

# %% tags=["slide"]
# INCLUDE triton_offsets/double.triton

# %% tags=["slide"]
x = np.arange(20, dtype=np.float32).reshape(2, 10)
y = np.zeros_like(x)
double[(3, 2)](x, y, width=10, x_stride=10, y_stride=10, BLOCK=4)
y

# %% [markdown]
"""
**Exercise 1.** Now the matrix has 3 rows of 1,000 values, and `BLOCK` is 256. The grid is the smallest that covers it. How many lanes does the mask switch off, in the whole launch?
"""

# %%
lanes_off = 72  # SOLUTION
check("offsets.lanes", lanes_off)

# %% [markdown] tags=["slide"]
"""
Here are the stores of each program, with and without the store's mask.

1. Choose *No mask*. Why is there a race, as well as a store out of bounds?
2. In the last two presets the emulator finds nothing. Is the kernel harmless in both? (A band is some columns of a wider matrix.)
"""

# %% tags=["slide"]
lesson.explore_masks()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The spare lanes land on the next row, which another program is writing.
2. Only with the round width, where no lane is spare. In the band they overwrite the gap. That is inside the allocation, so only a test that compares the gaps will notice.
</details>

**Exercise 2.** This kernel divides each row by its root mean square, and multiplies by `weight`, which has `width` values. `BLOCK` is 1,024, and its results are right for every width up to that. Which line is faulty, and which width shows it?
"""

# %% tags=["slide"]
lesson.listing("rms_norm")

# %%
line = 8  # SOLUTION
width = 1000  # SOLUTION
check("offsets.mask", line, width)

# %% [markdown] tags=["slide"]
"""
## The change · minute 14

Dion stacks many weight matrices into one tensor, and multiplies each by its own transpose. The author's tensor had the shape [320, 2560, 3072].

Our `gram` has the structure of [upstream's](https://github.com/microsoft/dion/pull/102/files) `ns_line_1_kernel`, and computes `c[b] = a[b] @ a[b].T`. Each program makes one 32×32 tile of one result. From the program's id, line 6 works out which matrix (`batch`) and which tile.
"""

# %% [markdown] tags=["slide"]
"""
Strides that end in `_b` step between matrices, and those in `_r` between rows. `[:, None]` broadcasts as in NumPy, so a column of row offsets plus a row of column offsets makes a whole tile of pointers. The loop takes 32 columns of `a` at a time, and `tl.dot` multiplies the two tiles that it loads.
"""

# %% tags=["slide"]
lesson.diff()

# %% [markdown]
"""
**Exercise 3.** The description says that the patch prevents an overflow, and that it adds a **regression test**, one that fails if the fix is undone. You have seen the whole diff. `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "request changes"  # SOLUTION
check("offsets.first-verdict", first_verdict)

# %% [markdown] tags=["slide"]
"""
## Predict · minute 20

What type is `a_stride_b`? The source does not say, because Triton **specialises** a kernel: it compiles a version to suit the arguments of each launch. An integer becomes an int32 if it fits, and an int64 if not. The compiler is also told if it is 1 or a multiple of 16, which can allow wider loads. Here are the loads in `double`'s PTX at two widths. `v4` means four values at once.
"""

# %% tags=["slide"]
for n in 1024, 1001:
    row = np.ones(n, np.float32)
    double[(1, 1)](row, row.copy(), n, n, n, BLOCK=1024)
    print(f"width {n}:", *re.findall(r"ld\.global\S+", double.ptx))

# %% [markdown] tags=["slide"]
"""
So the kernel that passed a test may not be the one that runs in production.

A program id is always an int32, and so is the product of two int32s. The largest int32 is 2³¹ − 1, or 2,147,483,647. Beyond that is **integer overflow**: the product silently **wraps** round to −2³¹, and counts up from there.

**Exercise 4.** `a` is dense, with the shape [320, 2560, 3072]. What is the first `batch` for which the old line 7 wraps?
"""

# %%
first_batch = 274  # SOLUTION
check("offsets.first-batch", first_batch)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 25

Here is where the kernel really looks for each matrix.

1. Choose *Just past 2³¹ values*. Why is nothing wrong?
2. Choose *Twice as many*. Could a bounds checker catch every wrong read?
3. *Cast the product* uses `(batch * stride).to(tl.int64)`. What does that change?
"""

# %% tags=["slide"]
lesson.explore_offsets()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The last matrix starts below 2³¹, and the rest of its offset is added to a 64-bit pointer. What matters is each product, not the tensor's size.
2. No. From batch 547 on, the offset has wrapped back into `a`, and the kernel reads the wrong matrix.
3. Nothing. The product has already wrapped, and the cast widens the wrong number. It must go on a factor.
</details>
"""

# %% [markdown] tags=["slide"]
"""
Now prove it, at full size. An operating system gives memory to an array only page by page, as it is used. `untouched` calls `np.zeros`, and we write just 32 rows. Do not fill or copy `a`, which would take the whole 5 GB.

Each of the 320 results has 80 × 80 tiles, and `blocks=[-1]` runs only the last of those two million programs. One matrix of `c` is enough for that, so its batch stride is 0.
"""

# %% tags=["slide"]
a, c = lesson.untouched((320, 2560, 3072), np.float16), np.zeros((2560, 2560), np.float16)
a[-1, -32:] = 1  # so c[-1, -1] should be 3072


def last_program(version, a):
    strides = [stride // a.itemsize for stride in a.strides[:2]]
    launch = lesson.kernel(version)[(320 * 80 * 80,)]
    run = launch(a, c, 2560, 3072, *strides, 0, 2560, TILE=32, blocks=[-1])
    print(f"{version}: c[-1, -1] = {c[-1, -1]:g}", *run.findings[:1], sep="\n  ")


last_program("before", a)
last_program("merged", a)
print(f"a is {a.nbytes / 1e9:.1f} GB; we hold {psutil.Process().memory_info().rss / 1e9:.1f} GB")

# %% [markdown]
"""
The old kernel's offset is negative, so it reads before the start of `a`. The emulator gives such reads the value 0, which is why the first result is 0. The merged kernel finds the rows that we wrote.

**Exercise 5.** Where does the old kernel start to fail? Give a list of two program ids: the last that is right, and the first that reads outside `a`.
"""

# %%
programs = [274 * 6400 - 1, 274 * 6400]  # SOLUTION
check("offsets.prove", programs)

# %% [markdown]
"""
## Build · minute 33

**Exercise 6.** `take_rows` copies row `picks[row]` of a table to row `row` of `out`. `picks` holds int32s, and either matrix may have far more than 2³² values. Somebody has already added a cast, but three faults remain. Mend them, then run the cell and the check.

Checking an edit of this cell needs Triton, which the default install lacks. Without it, mend the Python twin below the hints, which has the same three faults.

<details><summary>Hint 1: a question</summary>

What is the type of each product, at the moment when it is computed? Which accesses have a mask?
</details>
<details><summary>Hint 2: the idea</summary>

If either factor is an int64, so is the product. A store's mask does not protect the load that feeds it.
</details>
<details><summary>Hint 3: an outline</summary>

Widen `pick` and `row` before each is multiplied, with `.to(tl.int64)`, or `np.int64(...)` in the twin. Then give the load the same mask as the store.
</details>
<details><summary>Without Triton: the Python twin</summary>

Replace the whole cell with this, and edit it instead. Every argument is a NumPy int32, which wraps just as Triton's does, and `columns` is a vector. It returns the offsets that one program loads from and stores to.

```python
def take_rows(row, pick, columns, width, table_stride, out_stride):
    # BEGIN SOLUTION: source = np.int64(pick * table_stride) + columns
    source = np.int64(pick) * table_stride + columns
    # END SOLUTION
    # BEGIN SOLUTION: target = row * out_stride + columns
    target = np.int64(row) * out_stride + columns
    # END SOLUTION
    # BEGIN SOLUTION: return source, target[columns < width]
    return source[columns < width], target[columns < width]
    # END SOLUTION
```
</details>
"""

# %%
# INCLUDE triton_offsets/take_rows.triton

# %%
check("offsets.fix", take_rows)

# %% [markdown] tags=["solution"]
"""
**Why.** An index can come from two places: a program id, or a tensor of int32s. Each needs its own cast, before it meets a stride. Widening every program id would have mended `target` and left `source` broken.
"""

# %% [markdown] tags=["slide"]
"""
## Break · minute 40

Here are five rewrites of the merged `gram`. All pass a small test, and all are wrong. Four of them even pass on upstream's tensor.
"""

# %% tags=["slide"]
lesson.suspects()

# %% [markdown]
"""
**Exercise 7.** Add shapes for a dense `a`, as `(matrices, rows, columns)`, until every patch is caught. The check compares the addresses that the last program uses, so size costs nothing. You may have 100,000 matrices, with sides of up to 8,192.

<details><summary>Hint 1: a question</summary>

Which number does each patch assume to be small, or round?
</details>
<details><summary>Hint 2: the idea</summary>

`c` has rows × rows values in each matrix. An unsigned integer wraps at 2³². Many small matrices reach as far as a few large ones.
</details>
<details><summary>Hint 3: an outline</summary>

One shape is enough: enough square matrices to pass 2³² values, each with a little under 2²⁰, and with a side that is not a multiple of 32.
</details>
"""

# %%
shapes = [
    (2, 64, 64),
    # BEGIN SOLUTION: # your cases here
    (5000, 1000, 1000),
    # END SOLUTION
]
check("offsets.break", shapes)

# %% [markdown] tags=["solution"]
"""
**Why.** The shape in a bug report shows one product wrapping. A test must push every product past 2³², and keep the sizes ragged. Upstream's shape is a multiple of 32 each way, and its `c` stops just short of 2³¹.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 46

What does a real GPU do with a wrapped offset? Predict it, then look.
"""

# %% tags=["slide"]
lesson.plain_runs()

# %% [markdown] tags=["slide"]
"""
On upstream's shape there was no error, just wrong results from the batch that you predicted. A GPU does not know where a tensor ends, so it stops a stray read only if the process has no memory at that address. That happened with the three widely spaced matrices, but the error names no line. On the same input, compute-sanitizer names one:
"""

# %% tags=["slide"]
lesson.sanitizer("memcheck, before")

# %% [markdown] tags=["slide"]
"""
Line 16 is where the pointer was used, not where it went wrong. The clue is the distance: about 2³² bytes *before* the allocation, which is 2³¹ float16 values.

Beware of a clean report, though. PyTorch's **caching allocator** takes large pieces of GPU memory and cuts tensors out of them, and the sanitizer sees only the pieces. Here is exercise 2's kernel at a width of 1,000, with the cache and then without.
"""

# %% tags=["slide"]
lesson.sanitizer("memcheck, rms_norm", "memcheck, rms_norm, uncached")

# %% [markdown] tags=["slide"]
"""
Do 64 bits cost time? The third version below uses the general cure that the library FlagGems adopted in [pull request 327](https://github.com/flagos-ai/FlagGems/pull/327). It widens the program id itself, so everything computed from it has 64 bits. The brackets hold 95% intervals.
"""

# %% tags=["slide"]
lesson.timings()

# %% [markdown] tags=["slide"]
"""
The merged fix costs nothing that we could measure: it widens two products in each program. The general cure takes three more registers, and 1% to 2% more time on small matrices, where indexing is more of the work.

## Review · minute 52

A regression test need not take 5 GB, because the arithmetic can be tested alone. This small kernel, a probe, calls `batch_offset` and stores the result, without reading from that offset.
"""

# %% tags=["slide"]
# INCLUDE triton_offsets/probe.triton


# %% tags=["slide"]
def test_batch_offset(batch, stride):
    out = np.zeros(1, np.int64)  # on a GPU, a PyTorch tensor
    probe[(1,)](out, batch, stride)
    assert int(out[0]) == batch * stride


test_batch_offset(batch=3, stride=2**31)
print("passed")

# %% [markdown]
"""
**Exercise 8.** That passes, but would it fail without the fix? Try those numbers in the check. Then find some that catch the old product, patch A's cast and patch C's.
"""

# %%
batch = 600  # SOLUTION
stride = 2560 * 3072  # SOLUTION
check("offsets.probe", batch, stride)

# %% [markdown]
"""
A probe cannot tell whether the kernel calls the helper everywhere that it should. That is left to you.

**Exercise 9.** Which lines of the merged kernel still multiply an index by a stride in 32 bits? Give a list.
"""

# %%
lesson.listing("merged")

# %%
narrow_lines = [16, 17, 19]  # SOLUTION
check("offsets.products", narrow_lines)

# %% [markdown] tags=["slide"]
"""
Can those wrap? Not in a dense matrix of this size. But store the same tensor with its rows outermost, and pass a transposed view. Now the row stride is 320 × 3,072 = 983,040.
"""

# %% tags=["slide"]
view = a.reshape(2560, 320, 3072).transpose(1, 0, 2)
view[-1, -32:] = 1

last_program("merged", view)
last_program("64-bit program id", view)

# %% [markdown]
"""
**Exercise 10.** Give your verdict on the patch, `"approve"` or `"request changes"`, and a comment that names a **line**, an **input** and the **consequence**. The check looks only for those three things, and cannot judge your reasoning. Say too whether each problem blocks the merge, and whether it is older than the patch.
"""

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The cast at line 23 is right, but the promised test is missing, and that blocks the
merge: batch 600 with a stride of 7,864,320 would do. Not blocking, and not new: lines 16 and 17
still wrap on a transposed view with a row stride of 983,040, and read out of bounds."""
# END SOLUTION
check("offsets.review", verdict, comment)

# %% [markdown]
"""
Now read what really happened, and compare it with your first verdict.
"""

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

When you are unsure of a type, ask the compiler. Here are the PTX instructions that multiply `batch` by its two strides, in the old kernel, the merged one, and patches A and B. On a GPU, a Triton launch returns the compiled kernel, and its `asm["ptx"]` holds the same kind of text.
"""

# %%
for version in "before", "merged", "A", "B":
    print(f"{version:>6}:", *lesson.multiplications(version))

# %% [markdown]
"""
`mul.lo.s32` keeps only the low 32 bits of a product. `mul.wide.s32` keeps all 64, and `mul.lo.s64` multiplies 64-bit numbers. Patch A's cast after the product has left both multiplications as they were, and patch B has mended one of the two.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- Every load and store needs a mask, or a reason why not. Round sizes hide a missing one.
- For each index times a stride, ask how large it can get. Cast a factor, never the product.
- Test with factors that fit in 32 bits and a product past 2³².
- Run compute-sanitizer with `PYTORCH_NO_CUDA_MEMORY_CACHING=1`.

Next: [11 · Quantised weights](11-quantised-weights.ipynb).
"""
