# %% [markdown] tags=["slide"]
"""
# 06 · A real model

You have reviewed five changes, and timed each on a benchmark of its own. But nobody runs a benchmark for a living. What do they buy in a real program?

In this hour you will run a language model that is built from this course's kernels alone, and learn to:

- predict a whole program's time from its bytes and launches;
- read a profile, and turn a kernel's speed-up into the user's;
- say why a good patch can make no difference.

It builds on [04 · Fusion dispatch](04-fusion-dispatch.ipynb) and [05 · Super kernels](05-super-kernels.ipynb). If you get stuck, there is a [solved copy](solutions/06-real-model.ipynb).
"""

# %%
import numpy as np

from companion import llama
from companion.course import check
from companion.course import real_model as lesson

# %% [markdown] tags=["slide"]
"""
## The program · minute 0

A language model reads text as tokens, which are numbered pieces of words. It gives a score, or **logit**, to every token that might come next. We take the best, add it to the text, and go round again.

The model below is tiny and its **weights**, the numbers that training would set, are random. So it writes nonsense, but needs no download.

For sense, change `llama.load()` to `llama.load(llama.SMOLLM2)`, and try your own prompt. `generate` continues a text; to ask a question, call `llama.chat` instead. The trained model is a download of 269 MB, once. If it fails, the message says why, and you can carry on: nothing later needs it.
"""

# %% tags=["slide"]
model = llama.load()
print(model)
print(llama.generate(model, "The capital of France is", max_tokens=32))

# %% [markdown] tags=["slide"]
"""
From here on we study the sizes of [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct): 135 million weights, in 30 **layers** of the same ops. Random weights take just as long as trained ones. Each layer has two halves:

| Half | Does |
|:-|:-|
| **Attention** | Makes three vectors from the new token: a query, a key and a value. `rope` rotates the first two, to mark the position. The query is compared with every key so far, to weight an average of their values |
| **Feed-forward** | Three large matrix products, joined by `glu` |

Old keys and values are kept in the **KV cache**, so that each is worked out once.
"""

# %% [markdown] tags=["slide"]
"""
Here is the program for one token, cut down to a single layer. `get_rows` looks the token up, `set_rows` writes to the cache, and the last product gives the 49,152 logits. Brackets mark fused ops, as in lesson 04, and a cross marks a pattern that nearly fitted. Most of the bytes are the last product's matrix.
"""

# %% tags=["slide"]
lesson.one_layer()

# %% [markdown] tags=["slide"]
"""
All five changes are in it, and each has a switch.

| Change | Lesson | Where it is |
|:-|:-|:-|
| `"strided writes"` | 01 | Keys and values alternate in the cache. A new key is written straight into its place there, with no scratch copy |
| `"hit counts"` | 02 | Tokens are tallied, to discourage repeats, with no hit counters beside the tally |
| `"launch rule"` | 03 | To find the best logit, we cut the logits into rows of 32, and first take each row's maximum |
| `"fusion"` | 04 | The brackets above |
| `"super kernels"` | 05 | A token's ops are one launch: a super kernel on the CPU, a CUDA graph on the GPU |

**Exercise 1.** Guess: which would your laptop miss most?
"""

# %%
first_guess = "fusion"  # SOLUTION
check("model.first-guess", first_guess)

# %% [markdown] tags=["slide"]
"""
## Predict · minute 10

**Decoding**, making one more token, multiplies one vector by each matrix. So every weight is read, used once, and not needed again until the next token. The weights are far too many for a CPU's caches.

**Exercise 2.** There are 135 million, stored as bfloat16 and widened to float32 as they are used. One core reads 18 GB/s. What is the fewest milliseconds that a token can take?
"""

# %%
floor_ms = 15  # SOLUTION
check("model.floor", floor_ms)

# %% [markdown]
"""
**Exercise 3.** An H100 reads 3,000 GB/s. With fusion, but no super kernel or CUDA graph, a token is 363 launches. Each costs Python about 15 µs. Which limits that GPU: `"bytes"` or `"launches"`?
"""

# %%
limit = "launches"  # SOLUTION
check("model.bound", limit)

# %% [markdown]
"""
**Exercise 4.** Turn that arithmetic into a function. `dispatches` is a list with one entry for each launch, whose `.bytes_moved` is what it reads and writes. Predict the microseconds for them all. Keep it simple: let nothing overlap.

<details><summary>Hint 1: a question</summary>

What does a launch cost if it moves nothing? And if it moves `bytes_per_us` bytes?
</details>
<details><summary>Hint 2: the idea</summary>

Each launch pays a fixed price, plus its bytes over the rate.
</details>
<details><summary>Hint 3: an outline</summary>

`sum(... + each.bytes_moved / ... for each in dispatches)`
</details>
"""


# %%
def predict_us(dispatches, launch_us, bytes_per_us):
    # BEGIN SOLUTION: raise NotImplementedError  # 1 or 2 lines
    return sum(launch_us + each.bytes_moved / bytes_per_us for each in dispatches)
    # END SOLUTION


check("model.predict", predict_us)

# %% [markdown] tags=["solution"]
"""
**Why.** On a CPU, one thread pays both costs in turn. On a GPU they overlap, as lesson 05 showed, so the sum may be up to twice too high. That seldom matters, because one of the two usually dwarfs the other.
"""

# %% [markdown] tags=["slide"]
"""
The widget below adds up a model's launches and bytes, and its products' arithmetic. (`lesson.dispatches()` gives its list of launches.) Reading a prompt is called **prefill**: its tokens are all known, so they can go through together.

1. Compare the two decoding presets. What does fusion gain on each, and why?
2. On the CPU, raise *Tokens at once*. Why does each token get cheaper, and what stops it?
"""

# %% tags=["slide"]
lesson.explore_cost()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Little on the CPU, and about half as much again on the GPU. Fusion spares the intermediates, which for one token are tiny beside the weights. What it really saves here is a third of the launches.
2. The tokens share one reading of the weights, but each needs its own arithmetic. You are moving to the right along lesson 00's roofline. Ask of any claim about a model: is that prefill, or decoding?
</details>

## Profile · minute 22

A **profile** shows where the time goes. This one times each kind of op alone: launched one by one on the CPU, and as a CUDA graph on the GPU. On each, will the bars follow the bytes or the launches?
"""

# %% tags=["slide"]
lesson.plot_profile()

# %% [markdown] tags=["slide"]
"""
On the CPU the bars follow the bytes: a token is its matrix products. On the GPU they are drawn towards the launches. Even inside a CUDA graph, a kernel takes some microseconds to start and finish, and these are too small to fill the chip. The output's product has a fifth of the bytes in one launch, and hardly shows. Attention follows neither count: it has only nine heads, or independent pieces, to share among the whole GPU. Counts give a floor, and a profile finds what they miss.
"""

# %% [markdown]
"""
**Exercise 5.** A kernel takes a fraction `share` of a program's time, between 0 and 1. A patch makes that kernel `gain` times as fast. How many times as fast is the program?

<details><summary>Hint 1: a question</summary>

The program took 1 second. How long does the kernel take now? And the rest?
</details>
<details><summary>Hint 2: the idea</summary>

Times add up, and speeds do not. Find the new time, and then divide the old by it.
</details>
<details><summary>Hint 3: an outline</summary>

`1 / (the unchanged share + the changed share / gain)`
</details>
"""


# %%
def overall_gain(share, gain):
    # BEGIN SOLUTION: raise NotImplementedError  # 1 line
    return 1 / (1 - share + share / gain)
    # END SOLUTION


check("model.overall", overall_gain)

# %% [markdown] tags=["solution"]
"""
**Why.** The rest, `1 - share`, is untouched. However large the gain, the program cannot pass `1 / (1 - share)`.
"""

# %% [markdown] tags=["slide"]
"""
If a kernel takes a fraction `share` of the time and becomes `gain` times as fast, the program gains 1 ÷ (1 − `share` + `share` ÷ `gain`). That is **Amdahl's law**. Try it on a recorded profile.

1. Two patches arrive: norms 3× faster, or feed-forward products 1.2× faster. Which helps a CPU more?
2. Is the patch to the norms worth the same on a GPU?
"""

# %% tags=["slide"]
lesson.explore_share()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The modest one, by far. But those products already run near the bandwidth ceiling, so ask how it was done: probably by reading fewer bytes.
2. It would be worth more. But a norm's time there is mostly the fixed cost of a kernel, which no faster loop can cut. Only fusing it away could.
</details>

## Switch · minute 33

One of the five changes needs a feature that we have not yet built. A model that always takes its best token tends to repeat itself. A **repetition penalty** lowers a token's logit by a fixed amount for each time that it has appeared.
"""

# %% [markdown]
"""
**Exercise 6.** `tokens` is an array of the tokens so far, each an index into `logits`. Return the penalised logits, as a new array.

<details><summary>Hint 1: a question</summary>

A token appears three times. How many times does NumPy's `tally[tokens] += 1` count it? Try it.
</details>
<details><summary>Hint 2: the idea</summary>

First tally how often each token appears, in an array as long as `logits`.
</details>
<details><summary>Hint 3: an outline</summary>

Start from `np.zeros(len(logits))`, and add 1 for each token, in a loop or with `np.add.at`. Subtract `penalty` times that from `logits`.
</details>
"""


# %%
def penalised(logits, tokens, penalty):
    # BEGIN SOLUTION: raise NotImplementedError  # about 3 lines
    tally = np.zeros(len(logits))
    np.add.at(tally, tokens, 1)
    return logits - penalty * tally
    # END SOLUTION


check("model.penalty", penalised)

# %% [markdown] tags=["solution"]
"""
**Why.** `tally[tokens] += 1` reads once and writes once, so it would count a repeated token once. Our decoder keeps its tally between tokens, and adds to it with `scatter_reduce`.
"""

# %% [markdown] tags=["slide"]
"""
So each token scatters one update into a row of 49,152 cells. The old kernel would first clear a hit counter for every cell: 0.2 MB. Two more switches change the counts of the graph itself.
"""

# %% tags=["slide"]
lesson.count_switches()

# %% [markdown]
"""
**Exercise 7.** Now answer exercise 1 from the counts. We switch off one change, and leave the other four on. On a core that reads 18 GB/s, and pays 5 µs for a launch from Python, which is missed most?
"""

# %%
missed_most = "super kernels"  # SOLUTION
check("model.which", missed_most)

# %% [markdown] tags=["slide"]
"""
## Measure · minute 40

Each row below is a whole token with something switched off, against a token with everything on. *Separate launches* means no super kernel or CUDA graph. A hollow dot is a result that this run cannot tell from no change. On a CPU we expect the launches to add about a tenth, which a busy machine can hide.
"""

# %% tags=["slide"]
lesson.plot_switches()

# %% [markdown] tags=["slide"]
"""
Most switches make little or no difference, and the counts said so beforehand.

| Change | Why | It would matter for |
|:-|:-|:-|
| Strided writes | The copy that it saves is one key: 768 bytes and a launch, in each layer | Large outputs with a small K |
| Hit counts | It saves 0.2 MB of 274 | Programs that mostly scatter |
| Launch rule | It shapes one small launch among hundreds | Programs that mostly reduce |
| Fusion | It saves half a percent of the bytes. On the GPU, its fewer launches do show | Large intermediates |
| Super kernels | Launches are the largest cost after the weights. On the GPU the graph does better, as in lesson 05 | Small models, fast devices |
"""

# %% [markdown] tags=["slide"]
"""
Look at fusion on the GPU twice. With the graph, it saves the distance from 1 to the *no fusion* dot. With separate launches, it saves the difference between those two rows, which is many times more. Both changes attack the same cost. **Gains do not add up**, so a patch must be measured with everything else that users have on.

Now the tiny model from the first cell. Its weights are 1.6 MB. Will the launches matter more on your CPU, or less?
"""

# %% tags=["slide"]
lesson.plot_switches(small=True)

# %% [markdown] tags=["slide"]
"""
More: with so few bytes to read, fixed costs are much of what is left. On the GPU they matter *less*. Four layers make few launches, while Python's work of choosing a token stays the same. Either way, a benchmark on a toy model does not predict the real one.

None of this makes the other changes bad. A library serves many programs, and this is only one.

## Review · minute 50

Here is a pull request that we made up, of a kind that you will meet.

> **Speed up CPU decoding 3×.** This adds a hand-vectorised `rms_norm`, in 200 lines. The tests pass. On a 4096 × 4096 array, it takes a third of the time.

**Exercise 8.** Give your verdict, `"approve"` or `"request changes"`, and a comment. Suppose that the timing is true. What will a user see, as a number, and what should the author measure?
"""

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """Thanks, that is a real gain for large arrays. But decoding norms 1 row of 576, where
the call's fixed cost dominates, and all norms are about 1% of a token. So I expect 1.01x at best.
Blocking: please time whole tokens before and after, with intervals, and retitle to match. If prefill
or another workload gains, that would be the case for the 200 lines."""
# END SOLUTION
check("model.review", verdict, comment)

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your comment</summary>

There are two faults in the claim. The **shape** is not decoding's, which norms one row of 576 values. And the **share** is about a hundredth, so that even a norm that took no time would be lost in the noise. Ask for tokens a second, before and after, on a model of a real size.
</details>

## Go further · after the hour

Here is our decoder against the `transformers` library in its ordinary, op-by-op mode, with the same weights.
"""

# %% tags=["slide"]
lesson.plot_rivals()

# %% [markdown]
"""
On the CPU we are within a factor of two of the floor, found as in exercise 2 from that machine's bandwidth. Reading float32 weights would explain a factor of two; the rest of the gap is in the library's kernels and calls, and would take a profile to divide. On the GPU, halving its bytes changes nothing, so the library is launch-bound, while we replay a graph. It can be set up to do that too, and this figure does not show how it would then compare.

Everything so far was timed after a prompt of 64 tokens. But attention reads the whole KV cache, which grows.

**Stretch.** For each token, each of the 30 layers keeps a key and a value, of 192 float32 numbers each. How many bytes does a token add? Afterwards, move *Tokens so far* in the first widget.
"""

# %%
cache_bytes = 46_080  # SOLUTION
check("model.cache-bytes", cache_bytes)

# %% [markdown] tags=["slide"]
"""
The KV cache grows with the text, and each new token reads all of it. Our attention takes several times longer than those bytes explain. In a terminal, `kernel-review bench model` also times a token after 1,024 others. For long texts, the profile would send you there next.

## What to keep

- Count bytes and launches first. The larger cost says which patches can matter.
- A kernel's gain reaches the user only through its share of the time.
- Ask for the real shape, the real size and the whole program, with the other optimisations on.
- "No difference here" is a finding about one program. Ask whose program the patch is for.

Now review some patches alone, in [07 · Review exam](07-review-exam.ipynb).
"""
