# %% [markdown] tags=["slide"]
"""
# 14 · Your own review

This notebook is a template, and has no marks. It loads a kernel from two commits of a checkout, runs both on your cases, and writes evidence that you can paste into a pull request.

First run it as it stands. Its example is a patch of ours, which speeds up a sum of rows by loading four values at a time, and claims to work for any width. Then make a copy with *File → Save Notebook As*, and change the three cells marked `EDIT` to review a real pull request.
"""

# %%
import numpy as np

from companion.course import own_review as lesson
from companion.emulator import Commit, review

# %% [markdown] tags=["slide"]
"""
## 1. Say where the change is

`BEFORE` and `AFTER` are anything that git takes for a commit. Their files are copied to a temporary folder, so your checkout never changes. The example needs no git, because two folders can stand for two commits. The file is the one that defines the kernel, counted from the top of the checkout. If the patch moves or renames the kernel, give each commit its own file or name.

<details><summary>Finding the two commits</summary>

A merged pull request is usually one commit, which `git log --oneline --grep 24360` finds by its number. `AFTER` is that hash, and `BEFORE` is the same with `^` after it, which means its parent.

For an open one, run these in the checkout. `AFTER` is then `"pr-24360"`, and `BEFORE` is the hash that the second command prints.

```sh
git fetch origin pull/24360/head:pr-24360
git merge-base origin/HEAD pr-24360
```
</details>
<details><summary>For CUDA C++, as in llama.cpp</summary>

A file with headers or host code needs nvcc, which is NVIDIA's full compiler, and a host C++ compiler, on Linux or Windows. Start the course with `--extra nvcc` after `uv run`. Give a template's arguments in the kernel's name. A wrong name lists the right ones. In a clone of ggml itself, leave out the `ggml/` at the start of each path.

```py
CHECKOUT = "~/llama.cpp"
FILE_BEFORE = FILE_AFTER = "ggml/src/ggml-cuda/ssm-scan.cu"
KERNEL_BEFORE = KERNEL_AFTER = "ssm_scan_f32<128, 16, 0>"
INCLUDE = ["ggml/include", "ggml/src"]
OPTIONS = ["-std=c++17", "-use_fast_math", "-DNDEBUG"]
```
</details>
<details><summary>For Triton, as in FlagGems or vLLM</summary>

This needs Linux, and `--extra triton` after `uv run`. Neither PyTorch nor the project has to be installed. The emulator models an A100, so it refuses kernels that need a newer GPU. Leave `INCLUDE` and `OPTIONS` empty.

```py
CHECKOUT = "~/FlagGems"
FILE_BEFORE = FILE_AFTER = "src/flag_gems/ops/layernorm.py"
KERNEL_BEFORE = KERNEL_AFTER = "layer_norm_backward_kernel"
```

If a name in the file cannot be defined without a GPU, the message says which. Give it a value in `STAND_INS`, which is a dict from names to values.
</details>

**Loading a Triton file runs its author's Python, with your rights.** That means the kernel's definition and every definition that it uses, in any file of the project. Read a stranger's whole diff first.
"""

# %% tags=["slide"]
CHECKOUT = lesson.EXAMPLE  # EDIT: the top folder of a clone, such as "~/llama.cpp"
BEFORE, AFTER = "before", "after"  # EDIT: two commits
FILE_BEFORE = FILE_AFTER = "row_sums.cu"  # EDIT: a .cu, .cuh or .py file, from the top
KERNEL_BEFORE = KERNEL_AFTER = "row_sums"  # EDIT: two names, if the patch renames it
INCLUDE = []  # EDIT: for C++, the folders with headers
OPTIONS = []  # EDIT: for C++, the project's flags for nvcc
STAND_INS = {}  # EDIT: for Triton, only if a message asks for one

# %% tags=["slide"]
old, new = Commit(CHECKOUT, BEFORE), Commit(CHECKOUT, AFTER)
print(old, new, lesson.changed_files(old, new), sep="\n")
lesson.diff(old, new, FILE_BEFORE, FILE_AFTER)

# %% [markdown]
"""
The next cell loads both kernels, and shows their parameters. nvcc can take a minute or more for a large file.
"""

# %%
settings = {"include": INCLUDE, "options": OPTIONS, "stand_ins": STAND_INS}
before = old.load(FILE_BEFORE, KERNEL_BEFORE, **settings)
after = new.load(FILE_AFTER, KERNEL_AFTER, **settings)
print(before, after, sep="\n")

# %% [markdown] tags=["slide"]
"""
## 2. Launch it as its project does

The emulator runs kernels, and not the host code around them. Find the launch in the project, and copy its grid, its block and its arguments into `launch`. If the patch changes the launch, such as the size of its blocks, add a parameter to `launch`, and pass the old value in `run_before` and the new one in `run_after`. Fill every output with NaN, so that an element which is never written shows up.

`reference` computes the same result in float64, from the operation's definition. Without one you learn only whether the two versions agree. To go without, write `reference = None`.

<details><summary>Launching CUDA C++</summary>

| In the project | Here |
|:-|:-|
| `kernel<<<grid, block, bytes, stream>>>(...)` | `kernel[grid, block](..., shared_bytes=bytes)` |
| A pointer, or `nullptr` | A NumPy array, or `None` |
| A `dim3`, a `uint3` or a `float2` | A tuple |
| Any other struct | `np.array((3, 0.5), np.dtype("i8, f4", align=True))[()]` |
| ggml's `ne0`, `ne1` and `nb0`, `nb1` | `x.shape[::-1]` and `x.strides[::-1]`, which are in bytes |
| ggml's `init_fastdiv_values(d)` | `(2**32 * (2**k - d) // d + 1, k, d)`, with `k = (d - 1).bit_length()` |
</details>
<details><summary>Launching Triton</summary>

Keep Triton's own call, as in `kernel[(rows,)](x, y, width, BLOCK=128, num_warps=4)`. PyTorch's `x.stride(0)` is `x.strides[0] // x.itemsize`.

Triton's **autotuning** times a kernel with each of a list of configurations, such as block sizes, and keeps the fastest. Here an autotuned kernel runs with its first configuration, and a keyword of yours overrides it. If the cell above says that a decorator was left out, pass by keyword the values that it would have chosen. Take them from the project's own list, and try the largest and the smallest.
</details>
"""


# %% tags=["slide"]
def launch(kernel, x):  # EDIT: it takes a kernel, and then one case's arguments
    rows, width = x.shape
    sums = np.full(rows, np.nan, np.float32)
    kernel[rows, 32](x, sums, width)
    return sums


def run_before(*case):
    return launch(before, *case)


def run_after(*case):
    return launch(after, *case)


def reference(x):  # EDIT: it takes the same arguments
    return x.astype(np.float64).sum(axis=1)


# %% [markdown] tags=["slide"]
"""
## 3. Choose the cases

A clean run speaks only for its own arguments. Start with the author's case, and then add those that the patch makes risky: a ragged size, several rows, several warps, or extreme values. Keep them small, and use only what the project's host code would really launch.

The cell ends by running the old kernel once. If that raises an error or gives a wrong result, suspect your launch before you suspect the kernel.

<details><summary>A tensor too large to copy</summary>

`review` copies each case's arrays. To reach an offset past 2³¹, make the case a shape, and create the arrays inside `launch` with `np.zeros`, which takes no memory until it is touched. Launch with `blocks=[-1]` to run only the last block, and return a copy of the part that it writes.
</details>
"""

# %% tags=["slide"]
rng = np.random.default_rng(0)
cases = {  # EDIT: each is a name and a tuple of arguments
    "4 rows of 1,024": (rng.standard_normal((4, 1024), np.float32),),
    "1 row of 1,023": (rng.standard_normal((1, 1023), np.float32),),
    "4 rows of 1,023": (rng.standard_normal((4, 1023), np.float32),),
}
TOLERANCE = None  # EDIT: relative; None chooses by the result's type

run_before(*lesson.first_of(cases))

# %% [markdown] tags=["slide"]
"""
## The evidence
"""

# %% tags=["slide"]
report = review(run_before, run_after, cases, reference=reference, tolerance=TOLERANCE)
report

# %% [markdown] tags=["slide"]
"""
In the example, every sum is right, and the patch does run fewer instructions. But the second row of 1,023 values starts at byte 4,092, which is not a multiple of 16, so a GPU would stop at any vector load from that row. The report names one of them. A case with a single row could not show that.

Before you post, decide what your own evidence means:

- A finding on both sides is one that the patch inherits. Check your launch, and then report it apart from the verdict.
- For a fix, the old kernel should fail one of your cases. If it passes them all, you have not yet reached the bug.
- Counts explain a gain, but they are not times. A patch that spreads the work over more threads can run many more instructions and still be faster. Ask the author for timings on a GPU.

Here is the report as text. Put your own comment above it, with the **line**, the **input** and the **consequence**.
"""

# %%
print(report.markdown())

# %% [markdown] tags=["slide"]
"""
## What the report cannot ask

The emulator answers only some of a reviewer's questions. Go through the rest before you give a verdict. In the course's repository this page is `data/review-checklist.md`, and `docs/emulator.md` is the emulator's manual.
"""

# %% tags=["slide"]
lesson.checklist()
