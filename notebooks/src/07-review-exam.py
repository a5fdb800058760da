# %% [markdown] tags=["slide"]
"""
# 07 · Review exam

It is Monday, and ten patches to our own kernels are waiting for you. No lesson has shown them. Each comes with its author's description, tests that pass, and a benchmark that shows a gain. Some deserve to be merged. The others do not, and nobody will tell you which.

In about 75 minutes you will:

- approve each patch, or prove with an input that it needs changes;
- get a score by topic, with what to reread;
- take away a one-page checklist.

It builds on lessons 01 to 05, which you may keep open. Leave the [solved copy](solutions/07-review-exam.ipynb) until you have handed in.
"""

# %%
from companion.course import check
from companion.course import review_exam as exam
from companion.course.review_exam import Case

# %% [markdown] tags=["slide"]
"""
## The rules · minute 0

Your input is really run, on the code before the patch and with it. It **proves** a fault if it shows one of these:

| Fault | What your input must show |
|:-|:-|
| A wrong result | A value that was right before, and is wrong with the patch |
| A hidden cost | A count, such as bytes or launches, that the patch raises |
| A misleading measurement | That the author's claim covers it, and is false for it |

Nothing is timed, so every laptop gives the same marks. Each patch stands alone. A fault that it inherits is not held against it, and nor are thin tests.
"""

# %% [markdown] tags=["slide"]
"""
A reviewer who objects to everything is no more use than one who approves everything. So a false alarm costs you:

| Your verdict | On a faulty patch | On a correct patch |
|:-|:-:|:-:|
| `"approve"` | 0 | **2** |
| `"request changes"`, with an input that proves a fault | **2** | (there is none) |
| `"request changes"`, without such an input | 1 | −1 |

Experiments are free, but read first: ask which inputs take a new path, and which of those the author never tried. `check` only notes your answer, and you may change it. The marks come when you hand in, at the end.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 1 · minute 5

**Strided GEMM.** `gemm` computes C ← alpha · A·B + beta · C. Below the patch is a cell for experiments, which starts with one of the author's tests. Edit it and run it as often as you like. The cell after it takes your verdict. Your answer is the verdict and the input as you last ran them, in either order.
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
**Why.** A wrong result. With beta = 0, BLAS ignores the *old* contents of C, but it still writes new ones: here, zeros. The patch leaves C as it was.

The third test does reach that line, but its C is zero already, so doing nothing passes. Take out `old_c=0` and it fails. The fourth starts from NaN, and never reaches the line. An output must start as something other than the answer. With `beta == 1` alone, the patch would be right.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 2 · minute 11

**Launch shapes.** This is the rule that chooses the block and the grid for a sum of each row.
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
**Why.** It is correct, and there are two worries to settle. Can the block grow too large? No: the other argument of `min` still holds it to 128 threads. Can a block taller than the array reach outside it? The last block of a ragged array always had spare rows, and the kernel guards against them.

Only arrays with fewer rows than fill one block change at all, and they go from two blocks to one of twice the height. The gain is tiny, but it is what the author claims. The input above is a ragged one, whose new block has a whole warp with no row.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 3 · minute 17

**Hit counts.** After lesson 02's change, a mean still needs its hit counts.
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
**Why.** A misleading measurement. The values are right, and no count rises. But the saving depends on the *highest* index, while the claim is about the *number* of updates.

The benchmark joins the two with `range(1024)`, which packs every hit into the start of the row. Of 1,024 random indices, the highest would be about a thousandth of the row from its end, and the patch would save about that share. A benchmark's data matters as much as its shape. To earn the claim, touch only the counters that are hit, as in lesson 02's stretch.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 4 · minute 23

**Super kernels.** Fusion runs first. The super-kernel pass then groups the launches that it has made.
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
**Why.** A hidden cost. The super kernel has no code for the fused op, so `_step` marks it unsupported, and an excluded op cuts its scope. One launch becomes three, to save one small intermediate. Scopes are for launch-bound programs, so that is the wrong way round.

The author's tests check only values, which stay right. In them the pair is alone, or beside a cut that was there already, or outside any scope, or in an order that does not fuse. Before you remove a special case, find the input that it was written for.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 5 · minute 29

**Fusion dispatch.** `scale(x, factor, bias)` is x · factor + bias. If the bias is left out, it is 0.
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
**Why.** A wrong result. Write two steps out: (x · f + b) · g + c is x · fg + (bg + c). The patch has b + c, which is the same only if b is 0 or g is 1.

Every one of the author's tests has such a 0 or 1. They use biases, and they use factors, but never a bias *followed by* a factor. As with the GEMMs of lesson 01, the fault needs two conditions together, so make everything awkward at once.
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
**Why.** It is correct, though it drops the counts from a mean and the widening from a 16-bit sum, which were both faults in lesson 02. So list their readers. Counts are read to spot a first hit, and to divide. With one update and no self, the hit is the first and the divisor is 1. Widening protects arithmetic, and there is none: the sum, product, mean, maximum and minimum of one value are that value.

The author's tests miss 16 bits, and it is fair to ask for one. But the input above passes, so that should not block the merge.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 7 · minute 41

**Fusion dispatch.** A pattern fuses only if none of its checks gives a reason to refuse.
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
**Why.** It is correct, though it looks like bug C of lesson 04, where a broadcast bias got past its matcher. A matcher must refuse whatever *its kernel* cannot do. That kernel computed one row; this one computes every value of the mul, and broadcasts as NumPy does.

The check is shared, so read its other users: none of them has a mul. That leaves the other direction, tried above, in which the activation is the smaller operand. Fusing would compute it again for each row, but `chain` still refuses.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 8 · minute 47

**Launch shapes.** This changes the same rule as patch 2, and starts from the same merged code.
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
**Why.** A hidden cost. An odd length has no factor in common with 128, so `block_x` is 1. The lanes of a warp then read 32 different rows, and their loads are not coalesced: a transaction for each value. Here there are also so few blocks that the rows are split, which adds a second pass.

Every length that the author tried is a multiple of 8, which is just enough threads to fill a transaction. A launch rule sorts inputs into kinds, and this one makes new kinds, so try a ragged shape.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 9 · minute 53

**Super kernels.** This is the rule of lesson 05, as it stood after the follow-up patch.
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
**Why.** A misleading measurement. Read the benchmark's two lines to their ends: the old code ran with `scope=False`. Two things changed, and the patch got the credit for both. Of the 16 launches saved, 14 were saved by the scope, which the old code had too.

The input above is the author's own chain, run like for like. It goes from three launches to one. The change is sound and worth having, but its claim would mislead whoever plans around it. Ask of any benchmark whether its two sides differ only by the patch.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 10 · minute 59

**Strided GEMM.** In lesson 01 you found a temporary inside the merged code. This patch goes after it.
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
**Why.** A hidden cost. The temporary has gone, as claimed. But each row's product reads the whole of B, so B is read M times, where a tiled product reuses what it has loaded. The patch saves 2·M·N accesses and adds (M − 1)·K·N. On a tall C it loses as soon as K is above 2.

The author counted only what the patch removes, and chose the K at which what it adds is smallest. Weigh both, and try the shape where the ratio is worst. The cure is a kernel that stores through `ldc`, like the one that you wrote.
"""

# %% [markdown] tags=["slide"]
"""
## Your score · minute 65

Handing in shows the truth about each patch that you have answered, so finish first. The others stay hidden, and score nothing. An edit counts once you have run its cell. After a restart, choose **Run → Run All Cells**, which brings your answers back.
"""

# %% tags=["slide"]
# True, once you have finished
hand_in = True  # SOLUTION
exam.score(hand_in)

# %% [markdown]
"""
Look at *how* you lost marks, as well as where.

- **You approved a faulty patch.** What did all of the author's inputs have in common? Go back and find a proof, now that you know there is one.
- **You objected without a proof.** Your reading was good. An author can argue with a suspicion, but not with an input.
- **You raised a false alarm.** The patch probably looked like a bug that you had met. Find the line that makes it safe.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep · minute 70

Here is the whole course on one page, with a few lines from Part II, which starts at [08 · Races](08-races.ipynb). Keep it beside you for your first real review. In the course's repository it is `data/review-checklist.md`, to print or to paste into your team's template for pull requests.
"""

# %% tags=["slide"]
exam.checklist()
