# %% [markdown] tags=["slide"]
"""
# 07 · Review exam

It is Monday, and ten patches to our own kernels are waiting for you. No lesson has shown them. Each comes with its author's description, tests that pass, and a benchmark that shows an improvement. Some deserve to be merged. The others do not, and nobody will tell you which.

In about 75 minutes you will:

- approve each patch, or prove with an input that it needs changes;
- get a score for each topic, with the sections to reread;
- take away a one-page checklist.

It builds on lessons 01 to 05, which you may keep open. Do not open the [solved copy](solutions/07-review-exam.ipynb) until you have handed in.
"""

# %%
from companion.course import check
from companion.course import review_exam as exam
from companion.course.review_exam import Case

# %% [markdown] tags=["slide"]
"""
## The rules · minute 0

For each patch you give a verdict and an input. We run your input on the code before the patch and on the code with it. The input **proves** a fault if it shows one of these:

| Fault | What your input must show |
|:-|:-|
| A wrong result | A value that was right before the patch is wrong with it |
| A hidden cost | A count, such as bytes or launches, is higher with the patch |
| A misleading measurement | The author's claim applies to your input, but is false for it |

Nothing is timed, so every laptop gives the same marks. Judge each patch by itself. A fault that was there before the patch does not count against it, and weak tests alone are not a fault.
"""

# %% [markdown] tags=["slide"]
"""
A reviewer who objects to everything is no more use than one who approves everything. So a false alarm, which is an objection to a correct patch, loses you a mark.

| Your verdict | On a faulty patch | On a correct patch |
|:-|:-:|:-:|
| `"approve"` | 0 | **2** |
| `"request changes"`, with an input that proves a fault | **2** | (no such input exists) |
| `"request changes"`, without such an input | 1 | −1 |

Experiments cost nothing, but read the diff first. Ask which inputs take a new code path, and which of those the author never tried. `check` only records your answer, and you may change it. You get your marks when you hand in, at the end.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 1 · minute 5

Each patch has three cells. The first shows the patch. The second is for experiments: it starts with one of the author's tests, and you can edit and run it as often as you like. The third takes your verdict. Your answer is the input and the verdict as you last ran them, whichever of the two cells you ran first.

**Strided GEMM.** As in lesson 01, `gemm` computes C ← alpha · A·B + beta · C.
"""

# %% tags=["slide"]
exam.show("quick-return")

# %%
# BEGIN SOLUTION: input_1 = Case(m=3, n=5, k=7, ldc=8, alpha=0, beta=1)
input_1 = Case(m=3, n=5, k=7, ldc=8, alpha=0, beta=0)
# END SOLUTION
exam.try_input("quick-return", input_1)

# %%
# "approve" or "request changes"
verdict_1 = "request changes"  # SOLUTION
check("exam.quick-return", verdict_1, input_1)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch gives a wrong result. With beta = 0, BLAS ignores the *old* contents of C, but it must still write new ones, which here are zeros. The patch leaves C as it was. If it returned early only for `beta == 1`, it would be right.

The author's third test does reach the new line, but its C is zero already, so doing nothing passes. Remove `old_c=0` and that test fails. The fourth test starts from NaN, but its alpha is not 0, so it never returns early. Always fill a test's output with something other than the expected answer.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 2 · minute 11

**Launch shapes.** This patch changes the launch rule of lesson 03, which chooses the block and the grid for summing each row of an array.
"""

# %% tags=["slide"]
exam.show("block-height")

# %%
# BEGIN SOLUTION: input_2 = Case(rows=5, length=12)
input_2 = Case(rows=3, length=33)
# END SOLUTION
exam.try_input("block-height", input_2)

# %%
# "approve" or "request changes"
verdict_2 = "approve"  # SOLUTION
check("exam.block-height", verdict_2, input_2)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch is correct, but it raises two worries. Can the block now grow too large? It cannot, because the other argument of `min` still limits it to 128 threads. Can a block that is taller than the array read out of bounds? It cannot, because the kernel already has a bounds guard: the last block of a ragged array always had spare rows.

The launch changes only for arrays with too few rows to fill one block. Those go from two blocks to one of twice the height. The saving is tiny, but it is what the author claims. The input above is ragged, and its new block has a whole warp with no row to sum.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 3 · minute 17

**Hit counts.** After lesson 02's change, a mean still needs its hit counts, because it divides by them. This patch tries to make them cheaper.
"""

# %% tags=["slide"]
exam.show("reach")

# %%
# BEGIN SOLUTION: input_3 = Case(width=50, index=[3, 0, 3, 17], reduce="mean")
input_3 = Case(width=131_072, index=[5, 131_000], reduce="mean")
# END SOLUTION
exam.try_input("reach", input_3)

# %%
# "approve" or "request changes"
verdict_3 = "request changes"  # SOLUTION
check("exam.reach", verdict_3, input_3)

# %% [markdown] tags=["solution"]
"""
**Why.** The measurement is misleading. The values are right, and no count rises. But the saving depends on the *highest* index, while the claim is about the *number* of updates.

The benchmark hides the difference by using `range(1024)`, which puts every hit at the start of the row. Among 1,024 random indices, the highest would lie about a thousandth of the row from its end, so the patch would save only about a thousandth of the counters. A benchmark's data matters as much as its shape. To make the claim true, the kernel must touch only the counters that are hit, as in lesson 02's stretch task.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 4 · minute 23

**Super kernels.** The graph's compiler applies fusion first. The super-kernel pass then groups the launches that fusion has produced.
"""

# %% tags=["slide"]
exam.show("fuse-in-scope")

# %%
# BEGIN SOLUTION: input_4 = Case(ops="relu square")
input_4 = Case(ops="tanh relu square tanh")
# END SOLUTION
exam.try_input("fuse-in-scope", input_4)

# %%
# "approve" or "request changes"
verdict_4 = "request changes"  # SOLUTION
check("exam.fuse-in-scope", verdict_4, input_4)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch has a hidden cost. The super kernel has no code for the fused op, so `_step` marks that op as unsupported, and an excluded op cuts its scope. One launch becomes three, to save one small intermediate. People use scopes in launch-bound programs, so that is a bad trade.

The author's tests check only the values, which stay right. None of them puts the fused pair in the middle of a super kernel. The pair is alone, or next to an existing cut, or outside any scope, or in an order that does not fuse. Before you remove a special case, find the input for which it was written.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 5 · minute 29

**Fusion dispatch.** This patch adds a pattern. `scale(x, factor, bias)` computes x · factor + bias, and the bias is 0 if it is left out.
"""

# %% tags=["slide"]
exam.show("scales")

# %%
# BEGIN SOLUTION: input_5 = Case(formula="scale(scale(a, 3), 0.5, 1)", a=(3, 17))
input_5 = Case(formula="scale(scale(a, 3, 1), 0.5)", a=(3, 17))
# END SOLUTION
exam.try_input("scales", input_5)

# %%
# "approve" or "request changes"
verdict_5 = "request changes"  # SOLUTION
check("exam.scales", verdict_5, input_5)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch gives a wrong result. Write out two scales, with factors f and g and biases b and c: (x · f + b) · g + c equals x · fg + (bg + c). The patch uses b + c for the combined bias, which is right only if b is 0 or g is 1.

Every one of the author's tests has such a 0 or 1. They use biases and they use factors, but never a bias that is *followed by* a factor other than 1. As with the faulty GEMMs of lesson 01, the bug needs two conditions at once, so write a test in which every parameter is awkward.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 6 · minute 35

**Hit counts.** This changes the same function as patch 3, and starts from the same code.
"""

# %% tags=["slide"]
exam.show("one-update")

# %%
# BEGIN SOLUTION: input_6 = Case(width=9, index=[4], reduce="sum", include_self=False)
input_6 = Case(width=9, index=[4], reduce="mean", include_self=False, dtype="float16")
# END SOLUTION
exam.try_input("one-update", input_6)

# %%
# "approve" or "request changes"
verdict_6 = "approve"  # SOLUTION
check("exam.one-update", verdict_6, input_6)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch is correct. It skips the hit counts for a mean and the widening for a 16-bit sum, and both of those were faults in lesson 02. So ask what each is needed for.

The counts are read to recognise a cell's first hit, and to divide a mean. With one update and no self, that hit is always the first, and the divisor is 1. Widening protects arithmetic from rounding, but there is no arithmetic here: the sum, product, mean, maximum or minimum of one value is that value.

The author has no 16-bit test, and it is fair to ask for one. But the input above passes, so that request should not block the merge.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 7 · minute 41

**Fusion dispatch.** Each pattern has a list of checks, and it fuses only if none of them returns a reason to refuse. This patch relaxes one check.
"""

# %% tags=["slide"]
exam.show("gate")

# %%
# BEGIN SOLUTION: input_7 = Case(formula="silu(a) * b", a=(4, 64), b=(64,))
input_7 = Case(formula="silu(a) * b", a=(1, 64), b=(4, 64))
# END SOLUTION
exam.try_input("gate", input_7)

# %%
# "approve" or "request changes"
verdict_7 = "approve"  # SOLUTION
check("exam.gate", verdict_7, input_7)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch is correct, although it looks like bug C of lesson 04, where a matcher let a broadcast through. A matcher must refuse whatever *its own kernel* cannot do. The kernel in bug C computed only one row. This kernel computes every value of the multiplication, and broadcasts as NumPy does.

Several patterns share this check, so read the others too. None of them contains a `mul`, so they are unaffected. That leaves a broadcast in the other direction, where the activation's result is the smaller operand, as in the input above. Fusing would then recompute the activation for every row, but the `chain` check still refuses that case.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 8 · minute 47

**Launch shapes.** This changes the same launch rule as patch 2, and starts from the same merged code.
"""

# %% tags=["slide"]
exam.show("block-width")

# %%
# BEGIN SOLUTION: input_8 = Case(rows=17, length=96)
input_8 = Case(rows=256, length=1001)
# END SOLUTION
exam.try_input("block-width", input_8)

# %%
# "approve" or "request changes"
verdict_8 = "request changes"  # SOLUTION
check("exam.block-width", verdict_8, input_8)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch has a hidden cost. An odd length has no factor in common with 128, so `block_x` is 1. The lanes of a warp then read 32 different rows. Their loads are not coalesced, and each value costs a whole transaction. For the input above there are also so few blocks that the rows are split, which adds a second pass.

Every length that the author tried is a multiple of 8, which gives a row just enough threads to use a whole transaction. When a patch changes a launch rule, ask which new block shapes it can produce, and try a ragged length.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 9 · minute 53

**Super kernels.** This patch changes lesson 05's rule for which ops may join a super kernel. It starts from the rule as it stood after upstream's second patch.
"""

# %% tags=["slide"]
exam.show("simt")

# %%
# BEGIN SOLUTION: input_9 = Case(ops="relu simt tanh")
input_9 = Case(ops="relu tanh " * 4 + "simt" + " tanh relu" * 4)
# END SOLUTION
exam.try_input("simt", input_9)

# %%
# "approve" or "request changes"
verdict_9 = "request changes"  # SOLUTION
check("exam.simt", verdict_9, input_9)

# %% [markdown] tags=["solution"]
"""
**Why.** The measurement is misleading. Read the benchmark's two lines to their ends: the baseline ran with `scope=False`, and the patched code with `scope=True`. Two things changed, and the patch got the credit for both. Of the 16 launches that were saved, 14 were saved by the scope, which the old code could have used too.

The input above is the author's own chain, run in a scope on both sides. It goes from three launches to one. The change is sound and worth having, but its claim would mislead anyone who relied on it. Ask of any benchmark whether its two sides differ only by the patch.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 10 · minute 59

**Strided GEMM.** In lesson 01 you found that the merged code sends a strided C through a hidden temporary array. This patch removes that temporary.
"""

# %% tags=["slide"]
exam.show("row-by-row")

# %%
# BEGIN SOLUTION: input_10 = Case(m=2, n=5, k=3, ldc=8)
input_10 = Case(m=512, n=512, k=512, ldc=576)
# END SOLUTION
exam.try_input("row-by-row", input_10)

# %%
# "approve" or "request changes"
verdict_10 = "request changes"  # SOLUTION
check("exam.row-by-row", verdict_10, input_10)

# %% [markdown] tags=["solution"]
"""
**Why.** The patch has a hidden cost. The temporary has gone, as claimed. But the product for each row reads the whole of B, so B is now read M times, whereas a tiled product reuses what it has loaded. The patch saves 2·M·N reads and writes, and adds (M − 1)·K·N reads. On a tall C, it loses as soon as K is above 2.

The author counted only what the patch removes, and chose a K at which it adds very little. Count both, and try the shape where the ratio is worst. The real fix is a kernel that stores through `ldc`, like the one that you wrote in lesson 01.
"""

# %% [markdown] tags=["slide"]
"""
## Your score · minute 65

Handing in reveals the right verdict for every patch that you have answered, so finish first. Patches that you have not answered stay hidden, and score nothing.

If you change an answer, run its cell again, or the change will not count. If you have restarted the notebook, choose **Run → Run All Cells** to bring your answers back.
"""

# %% tags=["slide"]
# True, once you have finished
hand_in = True  # SOLUTION
exam.score(hand_in)

# %% [markdown]
"""
Look at *how* you lost marks, as well as where.

- **If you approved a faulty patch,** ask what all of the author's inputs had in common. Then go back and find an input that proves the fault, now that you know there is one.
- **If you objected without a proof,** you read the patch well. But an author can argue with a suspicion, and cannot argue with a failing input.
- **If you raised a false alarm,** the patch probably looked like a bug that you had met before. Find the line that makes it safe.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep · minute 70

That is the end of Part I, and you can now review a patch for its correctness, its cost and its measurements. Part II, which starts at [08 · Races](08-races.ipynb), applies the same method to pull requests in CUDA C++ and Triton.

Here is the whole course on one page, including some questions that Part II explains. Keep it beside you for your first real review. In the course's repository it is `data/review-checklist.md`, which you can print, or paste into your team's template for pull requests.
"""

# %% tags=["slide"]
exam.checklist()
