# %% [markdown] tags=["slide"]
"""
# 13 · Second exam

Ten patches to kernels in CUDA C++ and Triton are waiting for your review. No lesson has shown these kernels. Each patch comes with a confident description, tests that pass, and a benchmark that shows a gain. Some are sound, and the others are not. We wrote them all, but each is modelled on a different real change, which you will see when you hand in.

You need lessons 08 to 12 first, and you may keep them open: [races](08-races.ipynb), [memory traffic](09-memory-traffic.ipynb), [Triton offsets](10-triton-offsets.ipynb), [quantised weights](11-quantised-weights.ipynb) and [attention](12-attention.ipynb). You need no GPU and no compiler.

In about 90 minutes, you will approve each patch or prove on the emulator that it needs changes. Then you will get a score by topic, with what to reread. Leave the [solved copy](solutions/13-second-exam.ipynb) until you have handed in.
"""

# %%
from companion.course import check
from companion.course import second_exam as exam
from companion.course.second_exam import Case

# %% [markdown] tags=["slide"]
"""
## The rules · minute 0

You give an input as a `Case`, and the emulator runs it on the kernel before the patch and with it. Your input **proves** a fault if it shows one of these:

| Fault | What your input must show |
|:-|:-|
| Undefined behaviour | A finding, such as a race or an access out of bounds, where the old kernel has none |
| A wrong result | A value that differs from the float64 reference, where the old kernel gets that value right |
| A false claim | That the author's claim covers your input, and that the counts fall short of it |

Every kernel has a **contract**, which says what its callers may pass, and includes the limits in its table of fields. An input outside it is refused, and nothing that could happen only there counts against the patch. Nor do thin tests, or a count about which the author claims nothing.
"""

# %% [markdown] tags=["slide"]
"""
The marks are stricter than in [the first exam](07-review-exam.ipynb). An objection earns nothing without evidence, and a wrong verdict costs a mark.

| Your verdict | On a faulty patch | On a sound patch |
|:-|:-:|:-:|
| `"approve"` | −1 | **2** |
| `"request changes"`, with an input that proves a fault | **2** | (there is none) |
| `"request changes"`, without such an input | 0 | −1 |

Experiments are free, but read first. Ask what each removed line was for, and what all of the author's tests have in common. `check` only notes your answer, and you may change it. The marks come when you hand in, at the end.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 1 · minute 5

The gradient of a bias is the sum of each column of a matrix. This Triton kernel computes it, a tile at a time.

Below the patch is a cell for experiments, which starts with one of the author's tests. Edit it and run it as often as you like. Under its results you can unfold each run, to see the findings and counts line by line. The next cell takes your verdict. Your answer is the verdict and the input as you last ran them, in either order.
"""

# %% tags=["slide"]
exam.show("column-sums")

# %%
# BEGIN SOLUTION: input_1 = Case(rows=70, width=50)
input_1 = Case(rows=32, width=33)
# END SOLUTION
exam.try_input("column-sums", input_1)

# %%
# "approve" or "request changes"
verdict_1 = "request changes"  # SOLUTION
check("patches.column-sums", verdict_1, input_1)

# %% [markdown] tags=["solution"]
"""
**Why.** It reads out of bounds. The old mask had two halves, and the description speaks only of the rows. With a ragged `width`, the last program's spare lanes now read the start of the next row. The store's mask throws their sums away, so the values stay right.

That is harmless until there is no next row. The author's ragged tests all end in a masked tile, and the test with no rows left over has no columns left over either. The simplest proof has a ragged `width` and a multiple of 16 `rows` together. A very narrow matrix also serves, because its spare lanes run on through several rows. The plain loads should keep `columns < width` as their mask.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 2 · minute 13

This kernel solves many small systems of equations that share one lower triangular matrix. Each warp takes one system, and each lane takes one equation. On turn i, lane i finds unknown i, and the later lanes subtract its share from their own equations.
"""

# %% tags=["slide"]
exam.show("solve")

# %%
# BEGIN SOLUTION: input_2 = Case(n=16, systems=4, warps=4)
input_2 = Case(n=31, systems=9, warps=8)
# END SOLUTION
exam.try_input("solve", input_2)

# %%
# "approve" or "request changes"
verdict_2 = "approve"  # SOLUTION
check("patches.solve", verdict_2, input_2)

# %% [markdown] tags=["solution"]
"""
**Why.** It is sound, although the same change of barrier was a fault in lesson 08, and a return before a barrier often is one. List who touches each shared array. Row `warp` of `known` is written and read by that warp alone, so `__syncwarp` orders it. Each turn writes a new element, so nothing is overwritten.

Every warp fills some rows of `matrix`, but the return comes after that work and after its barrier. All 32 lanes of a warp have the same `system`, so none is left waiting for another. The input above tests this with a last block in which seven of the eight warps return.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 3 · minute 21

Attention starts by giving each key a score, which is its dot product with the query, times a scale. This kernel does that for one query, in float16.
"""

# %% tags=["slide"]
exam.show("key-scores")

# %%
# BEGIN SOLUTION: input_3 = Case(count=70, size=64)
input_3 = Case(count=1, size=128, values=[50])
# END SOLUTION
exam.try_input("key-scores", input_3)

# %%
# "approve" or "request changes"
verdict_3 = "request changes"  # SOLUTION
check("patches.key-scores", verdict_3, input_3)

# %% [markdown] tags=["solution"]
"""
**Why.** It gives a wrong result. The algebra is right, but the scale also kept the float16 sums in range. With the input above, each of the two sums is 64 × 50 × 50 = 160,000, which is past float16's limit of 65,504. The old kernel's sums are √128 times smaller, at about 14,000.

The proof must lie in a window. At this size, values of 30 overflow neither kernel, and values of 110 overflow both, which is no fault of the patch. When a patch moves a factor, work out the largest intermediate value before and after it.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 4 · minute 29

A server keeps its KV cache in pages of equal size, which it hands out to sequences as they grow. Each new token is given a **slot** in some page, and this Triton kernel copies the token's key there.
"""

# %% tags=["slide"]
exam.show("store-keys")

# %%
# BEGIN SOLUTION: input_4 = Case(slots=[0, 17, 5], width=128, page_size=16)
input_4 = Case(slots=[2**21], width=1024, page_size=16)
# END SOLUTION
exam.try_input("store-keys", input_4)

# %%
# "approve" or "request changes"
verdict_4 = "request changes"  # SOLUTION
check("patches.store-keys", verdict_4, input_4)

# %% [markdown] tags=["solution"]
"""
**Why.** It writes out of bounds. The description is true, since `targets` does have 64 bits. But `slot * width` is computed first, from two int32s, and it has wrapped before `columns` widens it. The input above makes that product exactly 2³¹, and the slot before it is clean.

The cache needs only 2 GiB for that, which is small for a server. The simplification itself is good, and `slot.to(tl.int64) * width` would make it right.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 5 · minute 37

This kernel turns blocks of 5-bit weights back into floats. As in q4_0, the low four bits of each code are packed in nibbles. The 32 fifth bits share one more word. In C++, `*` binds more tightly than `>>`, and `>>` more tightly than `&`.
"""

# %% tags=["slide"]
exam.show("unpack")

# %%
# BEGIN SOLUTION: input_5 = Case(count=2)
input_5 = Case(count=2, values=[16 * (x >> j & 1) for x in range(16) for j in range(4)])
# END SOLUTION
exam.try_input("unpack", input_5)

# %%
# "approve" or "request changes"
verdict_5 = "approve"  # SOLUTION
check("patches.unpack", verdict_5, input_5)

# %% [markdown] tags=["solution"]
"""
**Why.** It is sound. The risk in such a multiplication is a carry between the shifted copies. The constant has bits 4, 11, 18 and 25, so the copies are seven places apart. `fifths & 0xF` makes each copy four bits wide, so they never meet. Without that first mask, they would.

The new line depends on only four bits, so the input above is an exhaustive test: it gives each of their 16 patterns to one thread. The mask `0x10101010` shows that the line cannot disturb the low four bits of a code.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 6 · minute 45

A cross-entropy loss needs log(Σ exp(x)) over each row of a model's **logits**, which are its scores for the next token. As in a softmax, the row's maximum is subtracted first, so that `exp` cannot overflow.
"""

# %% tags=["slide"]
exam.show("log-sum-exp")

# %%
# BEGIN SOLUTION: input_6 = Case(rows=2, width=256)
input_6 = Case(rows=2, width=300, values=[-float("inf")] * 200 + [-900, 900])
# END SOLUTION
exam.try_input("log-sum-exp", input_6)

# %%
# "approve" or "request changes"
verdict_6 = "approve"  # SOLUTION
check("patches.log-sum-exp", verdict_6, input_6)

# %% [markdown] tags=["solution"]
"""
**Why.** It is sound. An online softmax usually goes wrong in one of three ways. It may forget to rescale the old sum, or let masked lanes add to it, or compute −∞ − (−∞) when a whole tile is ruled out.

This one rescales on every turn. Its masked lanes load −∞, whose exponential is 0. Its maximum starts from a finite number, so that subtraction never happens. The input above starts with a whole tile of −∞, and then raises the maximum sharply. Each value is loaded once where it was loaded twice, so the claim holds too.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 7 · minute 53

Some models run a short filter along time, with separate weights for each channel. Each weight is called a **tap**. A block copies a tile of the input into shared memory, and then each lane filters one row of that tile.
"""

# %% tags=["slide"]
exam.show("short-filter")

# %%
# BEGIN SOLUTION: input_7 = Case(channels=32, steps=8, taps=4)
input_7 = Case(channels=32, steps=8, taps=9)
# END SOLUTION
exam.try_input("short-filter", input_7)

# %%
# "approve" or "request changes"
verdict_7 = "request changes"  # SOLUTION
check("patches.short-filter", verdict_7, input_7)

# %% [markdown] tags=["solution"]
"""
**Why.** Its claim is false, although its values are right. The lanes read down a column, which takes as many wavefronts as the greatest common divisor of 32 and the pitch. The benchmark's 4 taps give a pitch of 35, and so no conflict. But 9 taps give 40, so eight lanes queue at each bank that is used, and the gain is only 4×.

The patch is still worth having. Ask the author to make the pitch odd, with `(32 + taps - 1) | 1`, which earns the claim for every filter. Padding that depends on an argument must be checked for each value of that argument.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 8 · minute 61

A **mixture of experts** is a layer with many small networks, called experts, of which each token uses only a few. A **router** gives every expert a score for the token, and this kernel picks the best ones. `__shfl_xor_sync` gives each lane the value held by the lane whose number is `lane ^ gap`.
"""

# %% tags=["slide"]
exam.show("route")

# %%
# BEGIN SOLUTION: input_8 = Case(tokens=5, experts=8, used=2)
input_8 = Case(tokens=1, experts=4, used=2, values=[1, 5, 5, 2])
# END SOLUTION
exam.try_input("route", input_8)

# %%
# "approve" or "request changes"
verdict_8 = "request changes"  # SOLUTION
check("patches.route", verdict_8, input_8)

# %% [markdown] tags=["solution"]
"""
**Why.** It has a race, and a wrong result too. The removed condition chose between equal scores. Now every lane with the best score takes itself for the winner. Above, lanes 1 and 2 both write to the first place in `chosen`, and both drop out. The token then goes to expert 3, whose score is only 2.

Random float32 scores almost never tie, so the author's tests could not find it. Scores that have been rounded to 16 bits tie often. Test any maximum, sort or top-k with equal values.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 9 · minute 69

An attention mask says which keys each query may see. For a long context it is huge, and a batch needs only a few of its rows. This Triton kernel applies those rows to the batch's scores, in place.
"""

# %% tags=["slide"]
exam.show("apply-mask")

# %%
# BEGIN SOLUTION: input_9 = Case(rows=4, width=100, first=0, stride=128)
input_9 = Case(rows=3, width=600, first=65_000, stride=65_536)
# END SOLUTION
exam.try_input("apply-mask", input_9)

# %%
# "approve" or "request changes"
verdict_9 = "approve"  # SOLUTION
check("patches.apply-mask", verdict_9, input_9)

# %% [markdown] tags=["solution"]
"""
**Why.** It is sound, although it removes casts, and puts one after a closing bracket. Take each operation in turn. `first + row` is a sum that the contract keeps below 2³¹. It is widened before it meets `stride`, so that product has 64 bits. `row * width` stays in 32 bits, but the contract allows only 32 rows of 4,096.

The input above reads the mask more than four billion bytes from its start, and it is clean. A narrow product is a fault only if some permitted input can make it wrap.
"""

# %% [markdown] tags=["slide"]
"""
## Patch 10 · minute 77

A cumulative sum, which is also called a **scan**, replaces each value by the total up to that point. Sampling a token uses one. Here each warp scans its own 32 values, and then adds the totals of the warps and the turns before it. `__shfl_up_sync` gives each lane the value held by lane `lane - gap`.
"""

# %% tags=["slide"]
exam.show("running-total")

# %%
# BEGIN SOLUTION: input_10 = Case(rows=3, length=200, threads=256)
input_10 = Case(rows=1, length=128, threads=64)
# END SOLUTION
exam.try_input("running-total", input_10)

# %%
# "approve" or "request changes"
verdict_10 = "request changes"  # SOLUTION
check("patches.running-total", verdict_10, input_10)

# %% [markdown] tags=["solution"]
"""
**Why.** It has a race. The author removed the barrier along with the write that it seemed to be for. But it also separated one turn's reads of `totals` from the next turn's writes. A fast warp can now overwrite its total while a slow warp is still adding up the old ones.

That takes two warps and two turns, and each of the author's tests has only one of those. The values can still come out right, so look at the findings. Before you remove a barrier, list every pair of accesses that it orders. Using two copies of `totals` in alternate turns would make this patch sound.
"""

# %% [markdown] tags=["slide"]
"""
## Your score · minute 85

Handing in shows the truth about each patch that you have answered, and links the real change behind it, so finish first. The other patches stay hidden, and score nothing. An edit counts once you have run its cell. After a restart, choose **Run → Run All Cells**, which brings your answers back.
"""

# %% tags=["slide"]
# True, once you have finished
hand_in = True  # SOLUTION
exam.score(hand_in)

# %% [markdown] tags=["slide"]
"""
## What to keep

- If you approved a faulty patch, go back and find a proof, now that you know there is one.
- If you objected without a proof, write down every condition that the fault needs. Then build one input that meets them all.
- If you raised a false alarm, the patch probably looked like a bug that you had met. Find the line, or the part of the contract, that makes it safe.

Here, we wrote the launch and the reference for you. In a real review you write them yourself, and the last notebook is a template for that.

Next: [14 · Your own review](14-your-own-review.ipynb).
"""
