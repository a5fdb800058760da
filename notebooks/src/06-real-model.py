# %% [markdown] tags=["slide"]
"""
# 06 · A real model

You have reviewed five changes, and timed each on a **microbenchmark**, which runs one kernel by itself. But users run whole programs. What do those changes buy in one?

In this hour you will run a language model that is built from this course's kernels alone, and learn to:

- predict a whole program's time from its bytes and launches;
- read a profile, and work out how much of a kernel's speed-up the user will see;
- explain why a good patch can make no difference.

It builds on [04 · Fusion dispatch](04-fusion-dispatch.ipynb) and [05 · Super kernels](05-super-kernels.ipynb), and looks back at lessons 01 to 03. The [solved copy](solutions/06-real-model.ipynb) has every answer.
"""

# %%
import numpy as np

from companion import llama
from companion.course import check
from companion.course import real_model as lesson

# %% [markdown] tags=["slide"]
"""
## The program · minute 0

A language model reads text as a sequence of tokens, which are numbered pieces of words. It gives a score, or **logit**, to every token that might come next. To generate text, we append the token with the highest logit to the sequence, and run the model again.

The model below is tiny, and its **weights**, the numbers that training would set, are random. So it writes nonsense, but it needs no download.
"""

# %% [markdown] tags=["slide"]
"""
To try a trained model, change `llama.load()` to `llama.load(llama.SMOLLM2)`, and write your own prompt. `llama.generate` continues the prompt; to ask a question, call `llama.chat` instead. The trained model is a download of 269 MB, which happens only once. If it fails, the message says why, and you can carry on, because nothing later needs it.
"""

# %% tags=["slide"]
model = llama.load()
print(model)
print(llama.generate(model, "The capital of France is", max_tokens=32))

# %% [markdown] tags=["slide"]
"""
From here on we study a model with the sizes of [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct). It has 135 million weights, in 30 **layers** that all run the same ops. Our weights are random, which makes no difference to the time. Each layer has two halves.

The first half is **attention**, which lets the new token draw on earlier ones. Matrix products turn the token into three vectors: a **query**, a **key** and a **value**. The op `rope` rotates the query and the key, to mark the token's position. The query is then compared with the key of every token so far, and the better a key matches, the more its value counts in the result.
"""

# %% [markdown] tags=["slide"]
"""
Attention is done in nine independent parts, called **heads**, each of which takes 64 of the query's numbers. The heads share keys and values in threes, so a key or a value is a third as long as the query. The keys and values of earlier tokens never change, so they are computed once and kept in the **KV cache**.

The second half of a layer is the **feed-forward** network. It is three large matrix products, with lesson 04's `glu` after the first two.
"""

# %% [markdown] tags=["slide"]
"""
Here are the ops that generate one token, with the model cut down to a single layer. `get_rows` looks up the token's vector in a table, and `set_rows` writes to the KV cache. The last `matmul` computes a logit for each of the 49,152 possible tokens, and in this one-layer model its matrix is most of the bytes.

A bracket marks ops that are fused, and a cross marks a pattern that nearly matched.
"""

# %% tags=["slide"]
lesson.one_layer()

# %% [markdown] tags=["slide"]
"""
The changes from all five lessons are in this program, and we can switch each one off.

| Change | Lesson | Where it is |
|:-|:-|:-|
| `"strided writes"` | 01 | Keys and values alternate in the KV cache, so the keys are strided. Each new key is written straight into its place, with no scratch copy |
| `"hit counts"` | 02 | To discourage repeats, a scatter-reduce counts how often each token has appeared. It is a plain sum, so it skips the hit counts |
| `"launch rule"` | 03 | To find the highest logit, we cut the logits into short rows of 32, and first reduce each row to its maximum |
| `"fusion"` | 04 | The bracketed ops above are fused |
| `"super kernels"` | 05 | All of a token's ops take one launch from Python: a super kernel on the CPU, and a CUDA graph on the GPU |

**Exercise 1.** Make a guess. Switching off which of the five would slow your laptop most?
"""

# %%
first_guess = "fusion"  # SOLUTION
check("model.first-guess", first_guess)

# %% [markdown] tags=["slide"]
"""
## Predict · minute 10

Generating tokens one at a time is called **decoding**. Each step multiplies a single vector by each weight matrix. So every weight is read, used once, and not needed again until the next token. The weights are far too large for a CPU's caches, so every token must read them all from memory.

**Exercise 2.** The 135 million weights are stored in the 16-bit type bfloat16, and are widened to float32 only after they have been loaded. One CPU core can read 18 GB/s. What is the floor for one token, in milliseconds?
"""

# %%
floor_ms = 15  # SOLUTION
check("model.floor", floor_ms)

# %% [markdown]
"""
**Exercise 3.** An H100 GPU can read the same weights at 3,000 GB/s. With fusion, but with no super kernel or CUDA graph, one token takes 363 launches, and each launch costs Python about 5 µs. Which limits that GPU, `"bytes"` or `"launches"`?
"""

# %%
limit = "launches"  # SOLUTION
check("model.bound", limit)

# %% [markdown]
"""
**Exercise 4.** Turn that arithmetic into a function that predicts a token's time, in microseconds. `dispatches` is a list with one entry for each launch, and an entry's `.bytes_moved` is the number of bytes that it reads and writes. To keep the model simple, assume that launching and moving bytes never overlap.

<details><summary>Hint 1: a question</summary>

How long does a launch take if it moves nothing? How long if it moves `bytes_per_us` bytes?
</details>
<details><summary>Hint 2: the idea</summary>

Each launch takes a fixed time, plus its bytes divided by the bandwidth. Add that up over all the launches.
</details>
<details><summary>Hint 3: an outline</summary>

Fill in `sum(... + each.bytes_moved / ... for each in dispatches)`.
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
**Why.** On a CPU, one thread pays both costs in turn, so they do add up. On a GPU, the host issues launches while the device moves bytes, as lesson 05 showed, so the sum can be up to twice the real time. That seldom matters, because one of the two costs is usually far larger than the other.
"""

# %% [markdown] tags=["slide"]
"""
The widget below makes the same prediction, and adds a third cost: the arithmetic of the matrix products. (To try your own function on the real launches, pass it `lesson.dispatches()`.)

Before a model can decode, it must read the prompt, which is called **prefill**. The prompt's tokens are all known in advance, so they can go through the model together.

1. Compare the two decoding presets. What does fusion gain on each machine, and why?
2. On the CPU, raise *Tokens at once*. Why does each token get cheaper, and what puts an end to that?
"""

# %% tags=["slide"]
lesson.explore_cost()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Fusion gains little on the CPU, and about 1.5× on the GPU. It saves few bytes, because one token's intermediates are tiny beside the weights. But it also saves a third of the launches, and the GPU is launch-bound.
2. The tokens share one read of the weights, but each still needs its own arithmetic. So the intensity rises, as it did with the batch on lesson 00's roofline, until the model is compute-bound. Whenever someone claims to have made a model faster, ask whether they mean prefill or decoding.
</details>
"""

# %% [markdown] tags=["slide"]
"""
Decoding on a CPU is memory-bound, so the surest way to speed it up is to make the weights smaller, as long as they stay cheap to unpack. Storing each weight in fewer bits is called **quantisation**, and it is the subject of [11 · Quantised weights](11-quantised-weights.ipynb).

## Profile · minute 22

A **profile** is a measurement of where a program's time goes. Ours times each kind of op by itself. The ops are launched one by one on the CPU, and replayed as a CUDA graph on the GPU.

Each bar below is one kind's share of the time, and the markers show its share of the bytes and of the launches. On each device, which marker do you expect the bars to follow?
"""

# %% tags=["slide"]
lesson.plot_profile()

# %% [markdown] tags=["slide"]
"""
On the CPU the bars follow the bytes, and nearly all of a token's time goes on matrix products.

On the GPU the bars are closer to the launches. Even inside a CUDA graph, each kernel takes a microsecond or two to start and finish, and most of these kernels have too little work to fill the GPU. The last matrix product, which computes the logits, moves a fifth of the bytes. But it is only one launch, so it takes little of the time.
"""

# %% [markdown] tags=["slide"]
"""
Attention on the GPU follows neither count. It has only nine heads to share out among the whole GPU, so its occupancy is low. Counts give you a floor, and a profile shows what the counts have missed.
"""

# %% [markdown]
"""
**Exercise 5.** One kernel takes a fraction `share` of a program's time, between 0 and 1. A patch makes that kernel `gain` times as fast. Return how many times as fast the whole program becomes.

<details><summary>Hint 1: a question</summary>

Suppose that the program took 1 second. How long does the kernel take after the patch? How long does everything else take?
</details>
<details><summary>Hint 2: the idea</summary>

You can add times, but you cannot add speeds. Find the program's new time, and then divide the old time by it.
</details>
<details><summary>Hint 3: an outline</summary>

Return `1 / (the unchanged share + the changed share / gain)`.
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
**Why.** The rest of the program, `1 - share` of the old time, takes as long as it did. So however fast the kernel becomes, the program's speed-up cannot exceed `1 / (1 - share)`.
"""

# %% [markdown] tags=["slide"]
"""
If a kernel takes a fraction `share` of the time and becomes `gain` times as fast, the whole program's speed-up is 1 ÷ (1 − `share` + `share` ÷ `gain`). That is **Amdahl's law**. The widget applies it to a recorded profile.

1. Two patches arrive. One makes the norms 3× faster, and the other makes the feed-forward products 1.2× faster. Which helps a CPU more?
2. Is the patch to the norms worth the same on a GPU?
"""

# %% tags=["slide"]
lesson.explore_share()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. The 1.2× patch helps far more, because the products take so much more of the time. But they already run close to the memory's bandwidth, so ask how it was done. It probably reads fewer bytes.
2. It would be worth more there, because the norms take a larger share. But on a GPU, a norm's time is mostly the fixed cost of starting a kernel, which no faster loop can reduce. Only fusing the norm into another kernel could remove it.
</details>
"""

# %% [markdown] tags=["slide"]
"""
## Switch · minute 33

Before we switch the changes off, you should see where lesson 02's scatter comes in. A model that always takes the token with the highest logit tends to repeat itself. A **repetition penalty** discourages that. It lowers a token's logit by a fixed amount for each time that the token has already appeared.
"""

# %% [markdown]
"""
**Exercise 6.** `tokens` is an array of the tokens so far, and each is an index into `logits`. Return a new array of logits, in which each has been lowered by `penalty` for every appearance of its token.

<details><summary>Hint 1: a question</summary>

Suppose that a token appears three times. How many times does NumPy's `tally[tokens] += 1` count it? Try it.
</details>
<details><summary>Hint 2: the idea</summary>

First count how often each token appears, in an array that is as long as `logits`.
</details>
<details><summary>Hint 3: an outline</summary>

Start from `np.zeros(len(logits))`, and add 1 for each token, in a loop or with `np.add.at`. Subtract `penalty` times that array from `logits`.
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
**Why.** `tally[tokens] += 1` reads all the old counts first and then writes them all back, so it would count a repeated token only once. `np.add.at` applies every update, which makes it a scatter-reduce. Our decoder keeps its tally from one token to the next, and adds to it with `scatter_reduce`.
"""

# %% [markdown] tags=["slide"]
"""
So each new token scatters one update into a row of 49,152 cells. Before lesson 02's change, the kernel would first have cleared a 4-byte hit count for every cell, which is 0.2 MB for each token.

Two of the other changes, strided writes and fusion, alter the graph itself. Here are its launches and bytes with each of them switched off.
"""

# %% tags=["slide"]
lesson.count_switches()

# %% [markdown]
"""
**Exercise 7.** Now answer exercise 1 again, from the counts. A CPU core reads 18 GB/s, and pays 5 µs for each launch from Python. We switch off one of the five changes, and leave the other four on. Which one costs the most time when it is off?
"""

# %%
missed_most = "super kernels"  # SOLUTION
check("model.which", missed_most)

# %% [markdown] tags=["slide"]
"""
## Measure · minute 40

An experiment that switches off one thing at a time is called an **ablation**. Each row below times a whole token with something switched off, and divides that by the time with everything on. *Separate launches* means that there is no super kernel or CUDA graph, and the last row swaps the GPU's CUDA graph for a super kernel. A hollow dot marks a result that this run cannot tell apart from no change.

On a CPU we expect separate launches to add about a tenth to the time, which is little enough for a busy machine to hide.
"""

# %% tags=["slide"]
lesson.plot_switches()

# %% [markdown] tags=["slide"]
"""
Most of the changes make little or no difference here, as the counts predicted.

| Change | What it saves here | Where it would matter |
|:-|:-|:-|
| Strided writes | In each layer, one launch that copies a key of 768 bytes | In a GEMM with a large output and a small K |
| Hit counts | 0.2 MB out of 274 MB | In programs that mostly scatter |
| Launch rule | Part of one small launch among hundreds | In programs that mostly reduce |
| Fusion | Half a percent of the bytes, and a third of the launches, which does show on the GPU | Where the intermediates are large |
| Super kernels | The cost of launching: about a tenth of a token on the CPU, and the largest cost on the GPU. There a CUDA graph saves more, as in lesson 05 | With small models and fast devices |
"""

# %% [markdown] tags=["slide"]
"""
The GPU's panel measures fusion twice. With the CUDA graph on, fusion saves the difference between 1 and the *no fusion* dot. With the CUDA graph off, it saves the difference between *separate launches* and *no fusion, and separate launches*, which is several times more.

The reason is that both changes attack the same cost, the launches, so whichever comes second has less left to save. **Speed-ups do not add up.** Measure a patch with all the other optimisations that its users will have on.
"""

# %% [markdown] tags=["slide"]
"""
Now we repeat the experiment on the tiny model from the start of the lesson, whose weights take only 1.6 MB. On your CPU, will the launches matter more than they did, or less?
"""

# %% tags=["slide"]
lesson.plot_switches(small=True)

# %% [markdown] tags=["slide"]
"""
On the CPU they matter more. With so few bytes to read, fixed costs are a large part of the time. On the GPU they matter a little *less*. The tiny model has only four layers, so it makes few launches, while Python's work of choosing each token stays the same. So a benchmark of a toy model can mislead you in either direction.

None of this makes the other changes bad. A library serves many programs, and this is only one of them.
"""

# %% [markdown] tags=["slide"]
"""
## Review · minute 50

Here is a pull request that we made up, of a kind that you will meet.

> **Speed up CPU decoding 3×.** This adds a hand-vectorised `rms_norm`, in 200 lines. The tests pass. On a 4096 × 4096 array, it takes a third of the time.

**Exercise 8.** Suppose that the author's timing is true. Give your verdict, `"approve"` or `"request changes"`, and a comment. Use the profile to say what speed-up a user will see, as a number, and tell the author what to measure instead.
"""

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """Thanks, that is a real gain for large arrays. But decoding normalises 1 row of 576,
where the call's fixed cost dominates, and norms are about 1% of a token. I expect 1.01x at best.
Blocking: please time whole tokens before and after, with intervals, and retitle to match. If prefill
or another workload gains, that would be the case for the 200 lines."""
# END SOLUTION
check("model.review", verdict, comment)

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your comment</summary>

The claim has two faults. First, the benchmark has the wrong **shape**: decoding normalises one row of 576 values, not 4,096 rows of 4,096. Second, the norms' **share** of a token's time is about a hundredth, so even a norm that took no time at all would be lost in the noise. Ask for an **end-to-end** measurement: tokens a second, before and after the patch, on a model of a real size.
</details>
"""

# %% [markdown] tags=["slide"]
"""
## Go further · after the hour

Here is our decoder against a baseline, the `transformers` library in PyTorch's eager mode, with the same weights. The library is timed twice, with the weights in float32 and in bfloat16.
"""

# %% tags=["slide"]
lesson.plot_baselines()

# %% [markdown]
"""
On the CPU, our time is within a factor of two of the floor. The dashed line is the speed at that floor, worked out as in exercise 2 from that machine's own bandwidth. The library is about three times slower even in bfloat16, where it reads the same bytes as we do. So the gap lies in its kernels and in the cost of calling them, and only a profile could say how much is in each.
"""

# %% [markdown]
"""
On the GPU, the library is hardly faster in bfloat16, although that halves its bytes. So it is launch-bound, whereas our decoder replays a CUDA graph.

That makes eager mode a weak baseline. With `torch.compile`, the library replays a CUDA graph too. Here it is against ours, both in bfloat16, for this model and for one of 1.2 billion weights. Each row is the time to decode 32 tokens after a prompt of 512.
"""

# %%
lesson.against_compiled()

# %% [markdown]
"""
Most of our lead is gone, so always ask whether a baseline was set up as its own users would set it up.

The plots above were timed after a prompt of 64 tokens. But attention reads the whole KV cache, which grows with the sequence.
"""

# %% [markdown]
"""
**Stretch.** For each token, each of the 30 layers stores one key and one value, and each of those is 192 float32 numbers, for all the heads together. How many bytes does one token add to the KV cache? Afterwards, go back to the first widget, and raise *Tokens so far*.
"""

# %%
cache_bytes = 46_080  # SOLUTION
check("model.cache-bytes", cache_bytes)

# %% [markdown] tags=["slide"]
"""
Each new token reads the whole KV cache, so decoding slows down as the sequence grows. On a long sequence, attention is therefore where a profile would send you next. To see that, run `kernel-review bench model` in a terminal; it also times a token that follows 1,024 others. [12 · Attention](12-attention.ipynb) shows how a fast attention kernel works.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- Count the bytes and the launches first. Whichever costs more tells you which patches can matter.
- A kernel's speed-up reaches the user only in proportion to that kernel's share of the time.
- Ask for timings of the whole program, at its real shapes and sizes, with the other optimisations on.
- "No difference here" is a finding about one program. Ask whose program the patch is for.

Now review some patches on your own, in [07 · Review exam](07-review-exam.ipynb).
"""
