# %% [markdown] tags=["slide"]
"""
# 11 · Quantised weights

In August 2025, llama.cpp merged [pull request 15451](https://github.com/ggml-org/llama.cpp/pull/15451), which made some of its 4-bit models faster. It replaced a table lookup that anyone could read with a few lines of hexadecimal constants. How can a reviewer be sure that such a trick is right?

In this hour you will learn to:

- pack a block of weights, and say what an outlier does to it;
- read a kernel that multiplies packed bytes;
- prove a bit trick by trying every input;
- weigh a format's error against its bytes, and predict its speed.

It builds on [06 · A real model](06-real-model.ipynb) and [08 · Races](08-races.ipynb). The [solved copy](solutions/11-quantised-weights.ipynb) has every answer.
"""

# %%
import numpy as np

from companion import llama
from companion.course import benchmark, check
from companion.course import quantised_weights as lesson

# %% [markdown] tags=["slide"]
"""
## Predict · minute 0

Decoding a token reads every weight once, so smaller weights make a faster model. To **quantise** them is to round each to one of a few **levels**, and store only a short **code** that says which.

llama.cpp's format q4_0 cuts each row of a matrix into **blocks** of 32 weights. (These have nothing to do with blocks of threads.) Its levels are the integers from −8 to 7, and a weight is its level times the block's **scale**.
"""

# %% [markdown] tags=["slide"]
"""
1. Find the block's extreme, the weight furthest from zero. The scale is the extreme divided by −8, so it may be negative.
2. Divide each weight by the scale, and take the nearest level. The code is the level plus 8, which fits in a **nibble**: four bits, or one hexadecimal digit.
3. Store the scale as a float16, and then 16 bytes. Byte i has the code of weight i in its low nibble, and that of weight i + 16 in its high one.

**Exercise 1.** A block's extreme is −4. Weight 0 is 1.3, and weight 16 is −2.2. What is byte 0 of its codes? You can write it in hexadecimal, as in `0x7F`.
"""

# %%
byte = 0x4B  # SOLUTION
check("quant.byte", byte)

# %% [markdown]
"""
**Exercise 2.** Trained models have **outliers**, which are weights far larger than the rest. Suppose that 31 weights fill the range from −1 to 1. Past what size does the 32nd make all of them decode to zero?
"""

# %%
outlier = 16  # SOLUTION
check("quant.outlier", outlier)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 7

Here is one block, packed by the package's own `quantize`, in three formats. q8_0 spends a whole byte on each code. iq4_nl has q4_0's layout, but takes its 16 levels from a table, in which they are closer together near zero.

1. Raise weight 5. What happens to the other 31, and to the bytes?
2. Compare *An outlier* with *Uneven levels* and *Eight bits*. What does each buy, and at what cost?
"""

# %% tags=["slide"]
lesson.explore_block()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The scale grows with the outlier, so its neighbours share fewer and fewer levels. In the end nearly every byte is `88`, which is two zeros. The damage stops at the block's edge, and that is why blocks are small.
2. Uneven levels lower the error, in the same 18 bytes. Eight bits remove nearly all of it, but take 34 bytes.
</details>

## Build · minute 12

**Exercise 3.** Pack a q4_0 block. `values` is an array of 32 floats, not all zero. Return the scale, and the 16 bytes of codes.

<details><summary>Hint 1: a question</summary>

The extreme goes to level −8. Where does a weight go that is nearly as large, but of the other sign?
</details>
<details><summary>Hint 2: the idea</summary>

It would round to level 8, which does not exist, so clamp the codes to 15. Keep the extreme's sign: `np.abs(values).argmax()` gives its place.
</details>
<details><summary>Hint 3: an outline</summary>

Find the scale. Round `values / scale`, add 8, clamp, and convert to `np.uint8`. Then combine `codes[:16]` with `codes[16:] << 4`.
</details>
"""


# %%
def pack(values):
    # BEGIN SOLUTION: raise NotImplementedError
    scale = values[np.abs(values).argmax()] / -8
    codes = np.minimum(np.rint(values / scale) + 8, 15).astype(np.uint8)
    return scale, codes[:16] | codes[16:] << 4
    # END SOLUTION


check("quant.pack", pack)

# %% [markdown] tags=["solution"]
"""
**Why.** The levels reach further below zero than above it, so the scale's sign sends the extreme to the longer side. Pairing weight i with weight i + 16 lets a kernel get a run of neighbouring weights with one mask, and another run with a shift and a mask.
"""

# %% [markdown] tags=["slide"]
"""
## The change · minute 20

A fast kernel never turns these weights back into floats. The **activations**, which are the values that the weights multiply, are rounded to signed bytes too, with a scale for each 32. A block's dot product is then a sum of integers, times two scales.

A GPU has an instruction for that sum. `__dp4a(a, b, c)`, known as **dp4a**, reads the 32-bit words `a` and `b` as four signed bytes each. It multiplies them in pairs, and adds the four products to `c`.

A signed byte is in **two's complement**: from `0x80` up, it stands for its value less 256.

**Exercise 4.** What is `__dp4a(0x01FF0203, 0x04050607, 10)`?
"""

# %%
total = 42  # SOLUTION
check("quant.dp4a", total)

# %% [markdown] tags=["slide"]
"""
Packed code works on bits, so here is a little more C++. The operators on bits are Python's too, and bind in the same order: arithmetic first, then shifts, then `&`, then `^`, then `|`.

| You see | It means |
|:-|:-|
| `a >> n`, `a << n` | Move the bits of `a` down or up by `n` places. Four places are one hexadecimal digit |
| `a & b`, `a ^ b`, <code>a &#124; b</code> | Keep each bit that is set in both; in just one; in either. So `word >> 8 & 15` is the third nibble |
| `255u`, `~0u` | An unsigned 255; a word with all 32 bits set |
| `struct Block { ... }` | A record, whose fields lie one after another in memory |
| `__half`, `int2` | A float16; a pair of ints, `.x` and `.y`, which `make_int2` builds |
| `(unsigned)a`, `(const unsigned*)p` | Casts. The first converts a value, and the second reads the same memory as another type |
"""

# %% [markdown] tags=["slide"]
"""
This kernel multiplies iq4_nl weights by one row of activations. Line 27 takes a word of eight codes, and line 28 multiplies their levels. In between, `look_up` loads each level from the table.

The code is ours. `look_up` stands for [upstream's](https://github.com/ggml-org/llama.cpp/pull/15451/files) `get_int_from_table_16`, and the loop's body for `vec_dot_iq4_nl_q8_1`.
"""

# %% tags=["slide"]
lesson.listing("before")

# %% [markdown] tags=["slide"]
"""
The patch does without those eight loads, by a **byte permutation**. `__byte_perm(x, y, s)` numbers the bytes of `x` from 0 to 3, lowest first, and those of `y` from 4 to 7. Each of the four low nibbles of `s` then picks one byte of the result. Only the low three bits of each nibble count, so it does four lookups in a table of eight bytes. Our table has sixteen, and so it takes a few more steps.
"""

# %% tags=["slide"]
lesson.diff()

# %% [markdown]
"""
**Exercise 5.** The patched kernel gave the right products on a GPU. What is your first verdict, `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("quant.first-verdict", first_verdict)

# %% [markdown] tags=["slide"]
"""
Watch the emulator run lines 14 to 17 on four codes. Code 0 is the word's lowest nibble, which is its last digit.

1. Compare *All low* with *All high*. Which rows keep their numbers, and why?
2. Move one code from 7 to 8. What happens to its selector, and to the other three columns?
"""

# %% tags=["slide"]
lesson.explore_lookup()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. `lower` and `upper` stay the same, because they ignore each code's top bit. The kernel looks in both halves of the table, and chooses afterwards.
2. Line 16 moves the top bit from the 8s place to the 4s, so that column's selector grows by 4, and picks from `upper`. The other columns do not change. Lines 19 and 20 then only sort the levels into even and odd.
</details>

## Break · minute 31

Here are four patches that claim to improve the merged lookup. Each is right for the word `0x32103210`, and each is wrong. (`prmt` is the PTX instruction behind `__byte_perm`.)
"""

# %% tags=["slide"]
lesson.suspects()

# %% [markdown]
"""
**Exercise 6.** Add words, up to eight in all, until every patch has given a wrong level. To see one's levels, call, say, `lesson.compare("A", words)`.

<details><summary>Hint 1: a question</summary>

What do all the codes of `0x32103210` have in common? What about its two halves?
</details>
<details><summary>Hint 2: the idea</summary>

Two patches need a code of 8 or more, and one of them needs it in a certain place. One needs halves that differ. One is wrong for a single word.
</details>
<details><summary>Hint 3: an outline</summary>

Two more words are enough: one with eight different codes from 8 to 15, and the one that patch D tests for.
</details>
"""

# %%
words = [
    0x32103210,
    # BEGIN SOLUTION: # your cases here
    0xFEDCBA98,
    0x00000000,
    # END SOLUTION
]
check("quant.break", words)

# %% [markdown] tags=["solution"]
"""
**Why.** Small codes never reach the table's upper half, and a symmetric word hides a swap. A random word would probably catch A, B and C, but it has one chance in four billion of catching D.
"""

# %% [markdown] tags=["slide"]
"""
Chosen words find only the faults that you have thought of. An **exhaustive test** tries every input, and so it is a proof. The 2³² words are too many for the emulator, but we do not need them all.

Read the merged code again. Each turn of its loop uses only one half of the word, because the permutations ignore all but 16 bits of their selectors. Lines 19 and 20 move whole bytes to fixed places. So each level depends on one half alone, and a half has only 65,536 values.

**Exercise 7.** Give an array of at most 262,144 words that proves the merged lookup. The check runs the C++ on all of them. Start from `every`, and remember patch C.
"""

# %%
every = np.arange(65_536, dtype=np.uint32)
proof = np.concatenate([every, every << 16])  # SOLUTION
check("quant.proof", proof)

# %% [markdown] tags=["solution"]
"""
**Why.** The first sweep varies the low half, and the second varies the high half. One sweep is enough if it varies both, and lets them differ, as `every | ~every << 16` does.
"""

# %% [markdown] tags=["slide"]
"""
That proof has two parts: the run, and the argument that the halves do not interact. The argument is about this code, so make it again after each edit. It fails for patch D, whose new line looks at the whole word.

A real GPU needs no such argument, because it can try all 2³² words. It agrees.
"""

# %% tags=["slide"]
lesson.wrong_words()

# %% [markdown] tags=["slide"]
"""
## Measure · minute 42

What is quantising worth? Predict it from bytes first.

**Exercise 8.** SmolLM2 has 135 million weights, and a q4_0 block takes 18 bytes. If a core reads 20 GB/s, at most how many tokens can it decode in a second?
"""

# %%
tokens_a_second = 263  # SOLUTION
check("quant.tokens", tokens_a_second)

# %% [markdown] tags=["slide"]
"""
Now time one token on your CPU, with the package's real kernels. The model has SmolLM2's sizes and random weights, so nothing is downloaded.
"""


# %% tags=["slide"]
def one_token(config, quantize=None):
    decoder = llama.Decoder(llama.seeded(config, quantize=quantize), context=8)
    decoder.feed([0])
    return decoder.step  # which decodes that token again


config = llama.SMOLLM2_SIZES
quantised = {name: one_token(config, name) for name in ("q8_0", "q4_0")}
benchmark({"bfloat16": one_token(config)} | quantised)

# %% [markdown] tags=["slide"]
"""
Four bits are a quarter of sixteen, but with the scales, bytes predict only 3.56 times the speed for q4_0, and 1.88 for q8_0. How near did your machine come? Expect to fall short, because unpacking takes instructions, and the norms and attention do not shrink. (A cache that holds only the smaller model can push the gain the other way.) Try `config = llama.Config()`, a tiny model that hardly waits for memory at all.

The price is error. The table gives its root mean square on bell-shaped weights, as a share of the weights' own. It also gives the trained SmolLM2's **perplexity** on a short story. A perplexity of 20 means that the model is as unsure of each next token as if it chose among 20, so lower is better.
"""

# %% tags=["slide"]
lesson.formats()

# %% [markdown]
"""
That is one short text and one small model, with every matrix quantised, so do not expect the same losses elsewhere.

**Exercise 9.** You have 100 MB for this model's weights. Which format do you choose? Give its name.
"""

# %%
chosen = "iq4_nl"  # SOLUTION
check("quant.format", chosen)

# %% [markdown] tags=["slide"]
"""
The patch changes no weight, so what can it save? Here are the emulator's counts, and then Nsight Compute's for a large matrix, with the old kernel first.
"""

# %% tags=["slide"]
lesson.counts()

# %% tags=["slide"]
lesson.transcript("ncu")

# %% [markdown] tags=["slide"]
"""
Both kernels read 75.52 MB from memory, which is the matrix once, since a cache served the table. But load requests fall from 6.8 million to 2.6 million, and instructions from 32 million to 18 million. If bytes were the only limit, the times would be equal.
"""

# %% tags=["slide"]
lesson.timings()

# %% [markdown] tags=["slide"]
"""
The large product is 1.39 times as fast, so the old kernel was limited by its unpacking. On the two small matrices, of which 1,536×576 is SmolLM2's own, the patch saves under half a microsecond. Much of their time is the fixed cost of a launch, so their ratios say little about unpacking, and we have not profiled why the smaller one gains more. A q4_0 kernel never calls the lookup, so it has nothing to gain. **Bytes set a floor under the time, and cheap unpacking is what lets a kernel get near it.**

## Review · minute 53

We proved the lookup for every word, but it has a second argument. Line 10 reads a table of bytes as 32-bit words, and a GPU requires such a load to be **aligned**: its address must be a multiple of 4. Here a small test kernel, whose own lines are not shown, calls each `look_up` with a table that starts at byte 1 of its allocation. The old one has no finding. The new one loads `t[1]` first, which starts at byte 5.
"""

# %% tags=["slide"]
lesson.run("before", [0x76543210], table_offset=1).findings

# %% tags=["slide"]
lesson.run("merged", [0x76543210], table_offset=1).findings

# %% [markdown] tags=["slide"]
"""
On a GPU, compute-sanitizer agrees: the old lookup passes, and the new one stops at line 14. Our `product` never failed with its own `kLevels`, but nothing in that table's declaration promises an aligned address.
"""

# %% tags=["slide"]
lesson.transcript("memcheck, before", "memcheck, merged")

# %% [markdown]
"""
**Exercise 10.** Give your verdict, `"approve"` or `"request changes"`, and a comment. Say what you have proved. Then name the **line**, the **input** and the **consequence** of the risk that remains, and say whether it blocks the merge. The check looks only for the three things in bold, and cannot judge your reasoning.
"""

# %%
verdict = "approve"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """The lookup is right for every word: I tried all 65,536 values of each half. Not
blocking: line 10 assumes an aligned table. If a caller passes a table at an odd address, the load
is misaligned and the kernel stops, where the old code worked. Please declare it alignas(4)."""
# END SOLUTION
check("quant.review", verdict, comment)

# %% [markdown]
"""
Now read what really happened, and compare it with your first verdict.
"""

# %% tags=["slide"]
lesson.review()

# %% [markdown]
"""
## Go further · after the hour

q4_0 needs no table, only a subtraction of 8 from each code. With a code in each of a word's four bytes, `codes - 0x08080808` is wrong, because a byte that goes below zero borrows from the next.

**Stretch.** Find the constant for which `(codes + constant) ^ 0x80808080` gives four signed levels. The check tries every input. Afterwards, read `companion/hardware/gpu_bytes.py`, where the package unpacks both formats.
"""

# %%
constant = 0x78787878  # SOLUTION
check("quant.minus-eight", constant)

# %% [markdown] tags=["slide"]
"""
## What to keep

- A block shares one scale, so one outlier costs its 31 neighbours their precision.
- Count a format's bytes with its scales, and take their ratio as a prediction to be timed.
- If a patch changes the values, ask for perplexity. If it should not, ask for equal bits.
- Try every input of a bit trick, and say why those are all of them. Then look at its other arguments.

Next: [12 · Attention](12-attention.ipynb).
"""
