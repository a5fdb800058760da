# %% [markdown] tags=["slide"]
"""
# 08 · Races

In July 2026, a contributor to llama.cpp reported a bug in kernels that had passed their tests for months. For one of them, the fix in [pull request 26385](https://github.com/ggml-org/llama.cpp/pull/26385) changes two lines and adds no test. Was anything wrong?

In Part II you review code in upstream's own languages, and you bring evidence. In this hour you will learn to:

- read a kernel in CUDA C++;
- say which barrier orders which pair of accesses;
- show a race condition that 1,000 runs on a GPU miss;
- judge whether a barrier or a second buffer is the cheaper fix.

It builds on shared memory, from [00 · Start here](00-start-here.ipynb), and on block sums, from [03 · Launch shapes](03-launch-shapes.ipynb). The [solved copy](solutions/08-races.ipynb) has every answer.
"""

# %%
import numpy as np

from companion.course import check, cuda
from companion.course import races as lesson

# %% [markdown] tags=["slide"]
"""
## The change · minute 0

You already know these ideas. Only their spelling is new.

| In numba | In CUDA C++ |
|:-|:-|
| `@cuda.jit` | `__global__ void`, for a kernel |
| `@cuda.jit(device=True)` | `__device__`, for a function that kernels call |
| `cuda.threadIdx.x`, `cuda.syncthreads()` | `threadIdx.x`, `__syncthreads()` |
| `slots = cuda.shared.array(32, np.float32)` | `__shared__ float slots[32];` |
| An array `x` | `float* x`, a pointer to its first value. It has no length, and `const` makes it read-only |
| `x = x[n:]`, `slots[n:]` | `x += n`, `slots + n` |
| `for i in range(a, b, step):` | `for (int i = a; i < b; i += step)` |
| `b if a else c`, `7 // 2` | `a ? b : c`, `7 / 2` |
| A constant that is fixed when compiling | `constexpr`, or a **template** parameter: `group_norm<128>` is a copy of the kernel with `kThreads` = 128 |
"""

# %% [markdown] tags=["slide"]
"""
**Group norm** subtracts a group's mean from each of its values, and divides by the standard deviation. One block takes one group, so the block needs two sums: the total, and then the squares.

`block_sum` is like yours from lesson 03, except that every thread gets the total. Each warp adds up its own values with shuffles and leaves the result in a slot. (The `xor` shuffle gives every lane the sum.) After a barrier, every warp reads all the slots and adds them up.

The kernel below is ours, with the structure of [upstream's](https://github.com/ggml-org/llama.cpp/pull/26385/files) `group_norm_f32`. Their `block_reduce` is our `block_sum`, and their `s_sum` is our `slots`. Read it from line 22.
"""

# %% tags=["slide"]
lesson.diff()

# %% [markdown] tags=["slide"]
"""
The author says that the old code has a race: its result depends on the threads' timing. We ran it on a GPU, and compared every result with NumPy's.
"""

# %% tags=["slide"]
lesson.wrong_runs()

# %% [markdown]
"""
**Exercise 1.** The patch doubles the kernel's shared memory, and the old kernel never failed for us. `"approve"` or `"request changes"`?
"""

# %%
first_verdict = "approve"  # SOLUTION
check("races.first-verdict", first_verdict)

# %% [markdown]
"""
## Predict · minute 10

**Exercise 2.** `group_norm<128>` is launched on groups of `length` = 300. Thread 5 of block 2 is on its third turn of the loop at line 28. Which index of the caller's array does it read?
"""

# %%
index = 861  # SOLUTION
check("races.pointer", index)

# %% [markdown] tags=["slide"]
"""
A GPU runs a block's warps in any order, and may pause one at any instruction. So you may rely on only two rules:

1. One thread's accesses happen in the order of its code.
2. Everything that a block's threads do before a barrier **happens before** everything that they do after it.

Two accesses are **ordered** if those rules put one first. A **race condition**, or data race, is two threads touching the same memory, at least one of them writing, with nothing to order them. In C++ that is **undefined behaviour**: the language promises nothing about the result.

**Exercise 3.** The old kernel calls `block_sum` twice on the same slots. Call the first call's write (line 15) W1 and its read (line 17) R1, and the second call's W2 and R2. On paper, list the four in order, with the barriers. Which pair races? Answer in the form `"W1 R1"`, with the earlier one first.
"""

# %%
racing_pair = "R1 W2"  # SOLUTION
check("races.unordered", racing_pair)

# %% [markdown] tags=["slide"]
"""
## Explore · minute 17

NVIDIA's compiler turns C++ into **PTX**, an assembly language for GPUs. The course's **emulator** runs that PTX on your CPU, with NumPy arrays as memory, and checks each access. Here it runs the old kernel, in 1 block of 128 threads.
"""

# %% tags=["slide"]
x = np.random.default_rng(0).normal(5, 1, 300).astype(np.float32)
y = np.empty_like(x)

run = lesson.kernel("before")[1, 128](x, y, len(x))
print("y is right:", np.allclose(y, lesson.reference(x), atol=1e-4))
print(*run.findings)

# %% [markdown] tags=["slide"]
"""
The result is right, and yet there is a **finding**: a fault, with its threads and its lines. The emulator does not wait for bad luck. It applies the two rules, and reports any pair that they leave unordered.

To see the harm, you need a **schedule**, which is one order in which the warps might run. Here you choose it.

1. Choose *One late warp*. What do the slots hold when warp 3 reads them for the first time?
2. Choose *One early warp*. How many warps are misled, and read the wrong sum? Why is the early one safe?
3. Hold up a warp in each mended kernel: *second buffer* is the merged fix, and *barrier* waits between the two sums. What saves the late warp?
"""

# %% tags=["slide"]
lesson.explore_schedules()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Three of them already hold squares. Warp 3 adds those into its mean, so its own squares are wrong, and then so is everybody's variance.
2. Three. The early warp has read the slots before anyone writes to them again, and then it overwrites its own.
3. With a barrier, the others wait until the late warp has read. With a second buffer, nobody waits: the squares go elsewhere.
</details>

**Exercise 4.** A launch takes a schedule as `order=`. The warps run in the order listed, each until a barrier stops it. Warps in an inner list run together, line by line, so *One late warp* is `[[0, 1, 2], 3]`. Give an order for the old kernel in which warps 1 and 2 are misled, and no others.
"""

# %%
order = [[0, 3], [1, 2]]  # SOLUTION
check("races.schedule", order)

# %% [markdown] tags=["slide"]
"""
A reviewer cannot try every schedule, and has no need to. Cut the kernel at its barriers, and look at each stretch alone. If one thread writes a slot in a stretch, no other thread may touch that slot in the same stretch.

1. After which lines does one extra barrier mend the race? Which of them add two barriers to the run?
2. With no extra barrier, how far must the second sum's slots move for 128 threads? And for 1,024?
"""

# %% tags=["slide"]
lesson.explore_barriers()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. After 17, 29, 32 or 13, since all of those lie between R1 and W2. Lines 13 and 17 are inside `block_sum`, so a barrier there runs in both calls.
2. One slot for each warp: 4, and 32. A block has at most 1,024 threads, so 32 is always enough.
</details>

## Build · minute 28

The same fault often hides in a loop, where one line races with its own next turn.

**Exercise 5.** `shares` divides each value by its row's total. One block of 32 to 128 threads takes all the rows in turn, with a thread for each column. Mend its race without adding a barrier, and touch at most 16 slots, however many rows there are.

The first line, `%%cuda shares`, compiles the cell and names the kernel `shares`. After each edit, run that cell and then the check. Shift+L shows line numbers.
"""

# %% [markdown]
"""
<details><summary>Hint 1: a question</summary>

Row 0's reads race with row 1's writes. Do they also race with row 2's writes?
</details>
<details><summary>Hint 2: the idea</summary>

Row 1's barrier stands between row 0's reads and row 2's writes. So two buffers are enough, if the rows take turns with them.
</details>
<details><summary>Hint 3: an outline</summary>

Declare twice as many slots. Then pass `slots + ...` to `block_sum`, with an offset that is 0 for even rows and 4 for odd ones. `row % 2` works as in Python.
</details>
<details><summary>On a Mac: the Python twin</summary>

NVIDIA makes no compiler for macOS, so there a `%%cuda` cell runs only as it is given. Replace the whole cell with this, and edit it instead. The check is the same.

```python
@cuda.jit(device=True)
def warp_sum(value):
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)
    return value


@cuda.jit(device=True)
def block_sum(value, slots):
    warp, lane = cuda.threadIdx.x // 32, cuda.threadIdx.x % 32
    value = warp_sum(value)
    if lane == 0:
        slots[warp] = value
    cuda.syncthreads()
    return warp_sum(slots[lane] if lane < cuda.blockDim.x // 32 else np.float32(0))


@cuda.jit
def shares(x, y, rows):  # edit this kernel
    # BEGIN SOLUTION: slots = cuda.shared.array(4, np.float32)
    slots = cuda.shared.array(8, np.float32)
    # END SOLUTION
    for row in range(rows):
        i = row * cuda.blockDim.x + cuda.threadIdx.x
        # BEGIN SOLUTION: y[i] = x[i] / block_sum(x[i], slots)
        y[i] = x[i] / block_sum(x[i], slots[(row % 2) * 4 :])
        # END SOLUTION
```
</details>
"""

# %%
# INCLUDE races/shares.cu

# %%
check("races.fix", shares)

# %% [markdown] tags=["solution"]
"""
**Why.** Taking turns with two buffers is called **double buffering**. No warp can start to write row 2's sums until it has passed row 1's barrier. By then every warp has reached that barrier, so all have finished reading row 0's. One barrier does two jobs: it publishes this row's writes, and it frees the last row's buffer.
"""

# %% [markdown] tags=["slide"]
"""
## Break · minute 36

Here are five other patches for the old `group_norm`. Each is clean with 32 threads and 64 values, and each is wrong. Two words in them are new. `volatile` forbids the compiler to skip or merge accesses to that memory, and `__syncwarp()` is a barrier for the lanes of one warp, so rule 2 holds among those lanes alone.
"""

# %% tags=["slide"]
lesson.suspects()

# %% [markdown]
"""
**Exercise 6.** Add launches until every patch has a finding. A launch is `(threads, length)`, with 32, 128, 512 or 1,024 threads. To read a finding, run `lesson.kernel("A", 512)[1, 512](x, y, len(x))` in a new cell. (Lesson 09 explains the counts under it.)

<details><summary>Hint 1: a question</summary>

What does each patch assume about the number of warps, or about how often each thread goes round a loop?
</details>
<details><summary>Hint 2: the idea</summary>

One warp never uses the slots. One patch fails only when every slot is in use, and another only when some are not. A barrier in a loop is safe only if every thread makes the same number of turns.
</details>
<details><summary>Hint 3: an outline</summary>

Two launches are enough: the largest block, and a middling one. Give one of them a length that is not a multiple of its threads.
</details>
"""

# %%
launches = [
    (32, 64),
    # BEGIN SOLUTION: # your cases here
    (128, 300),
    (1024, 1024),
    # END SOLUTION
]
check("races.break", launches)

# %% [markdown] tags=["solution"]
"""
**Why.** A checker covers every schedule, but only for the launch that you give it. Choosing the launches is still the reviewer's job: one warp, a few, and the most, with a ragged length among them.
"""

# %% [markdown] tags=["slide"]
"""
## Measure · minute 43

Why did no run fail on the GPU? To overwrite a slot, a warp must finish five shuffles, the loop at line 32 and five more shuffles, before another warp makes its one read. That is rare, but nothing forbids it. Here we make warp 3 sleep for about two microseconds after line 16, which cannot change a correct kernel's result.
"""

# %% tags=["slide"]
lesson.wrong_runs(held_up=True)

# %% [markdown] tags=["slide"]
"""
A new GPU, a new compiler or another running kernel can cause such a delay. NVIDIA's **compute-sanitizer** does not depend on that luck. It runs a program on a GPU under one tool at a time. The default, `memcheck`, looks for stray accesses, which are those out of bounds. `racecheck` looks for races in shared memory. Compile with `-lineinfo` to get line numbers. Here is the old kernel, and then the merged one.
"""

# %% tags=["slide"]
lesson.sanitizer("racecheck, before", "racecheck, second buffer")

# %% [markdown]
"""
Read the end of each line: a read at `kernel.cu:17`, and a write at `kernel.cu:15`. Those are the emulator's two lines. A **hazard** is one unordered pair of accesses, and the summary counts repeats as one. The test itself failed this time, because the tool disturbs the warps' timing.

**Exercise 7.** Suppose that an author pastes the run below, which is of the old kernel. What does it show about that launch: `"no race"`, `"no stray access"` or `"nothing"`?
"""

# %%
lesson.sanitizer("memcheck, before")

# %%
it_shows = "no stray access"  # SOLUTION
check("races.sanitizer", it_shows)

# %% [markdown] tags=["slide"]
"""
Now, which fix is cheaper? A barrier makes fast warps wait for slow ones. A buffer takes shared memory, which has a cost of its own.

A GPU is made of **multiprocessors**, each of which holds as many blocks as it has room for. While one warp waits for memory, it runs another. It can hold 64 warps, and **occupancy** is the fraction of those that it does hold. With too few, it sits idle.

**Exercise 8.** Another kernel of ours, `staged`, passes data through a shared tile of 24 KB on each turn of a loop. The emulator models an A100, whose multiprocessor has 164 KB of shared memory. Each block takes 1 KB more than it declares. How many blocks fit if `staged` has two such tiles?
"""

# %%
blocks_that_fit = 3  # SOLUTION
check("races.blocks", blocks_that_fit)

# %% [markdown]
"""
`kernel.occupancy(threads)` does that arithmetic for you. Use it to predict which fix wins in each kernel.
"""

# %% tags=["slide"]
for name, kernel in {
    "group_norm, barrier": lesson.kernel("barrier"),
    "group_norm, second buffer": lesson.kernel("second buffer"),
    "staged, barrier": lesson.staged(buffers=1),
    "staged, second buffer": lesson.staged(buffers=2),
}.items():
    print(f"{name:>25}: {kernel.shared_bytes:6,} bytes, occupancy {kernel.occupancy(128):.0%}")

# %% tags=["slide"]
lesson.plot_fixes()

# %% [markdown] tags=["slide"]
"""
In `group_norm`, 128 more bytes displace no block, so the buffer is free. The barrier costs up to 2%, when 32 warps wait at it and each thread has only one value. In `staged` the buffer costs 22%, because this H100's 228 KB then hold 4 blocks instead of 9.

So ask first whether the second buffer lowers occupancy. If it does not, take it. If it does, ask for timings of both.

## Review · minute 53

**Exercise 9.** Go back in time: the old kernel is up for review, and its author reports 1,000 correct runs on a GPU. Give your verdict, `"approve"` or `"request changes"`, and a comment. Name a **line**, an **input** or launch that shows the fault, and the **consequence**. The check only looks for those three things. It cannot judge your reasoning, so compare yours with the comment that it then shows.
"""

# %%
lesson.listing()

# %%
verdict = "request changes"  # SOLUTION
# BEGIN SOLUTION: comment = ...  # a few sentences, between triple quotes
comment = """Line 33 reuses the slots with no barrier after the read at line 17. With 128 threads,
if one warp is late, it reads squares in place of totals and the group's output is wrong. Please
give the second sum its own slots, and post racecheck's output. This blocks the merge."""
# END SOLUTION
check("races.review", verdict, comment)

# %% [markdown]
"""
Now read what really happened, and compare it with your first verdict.
"""

# %% tags=["slide"]
lesson.review()

# %% [markdown] tags=["slide"]
"""
## Go further · after the hour

A barrier reaches only as far as its block. What it takes to order two accesses depends on where their threads are:

| The two threads are in | It takes |
|:-|:-|
| One warp | `__syncwarp()`. Lanes need not run in step, whatever older code assumes |
| One block | `__syncthreads()`, which every thread of the block must reach |
| Different blocks | A second launch, or an **atomic** operation on both sides |

An atomic reads, changes and writes a value as one step, which no other thread can split. The kernel in the next exercise lacks one. Here it is on a GPU, where 1,000 blocks each add 1 to a total.
"""

# %% tags=["slide"]
lesson.sanitizer("racecheck, grand total")

# %% [markdown]
"""
Most of the updates were lost, and racecheck saw nothing: it watches only shared memory, and this total is in global memory. The emulator watches both.

**Stretch.** Mend `grand_total`, so that each block adds its value to `*total`, which means `total[0]`.

<details><summary>Hint 1: a question</summary>

`+=` is a read and then a write. What if two blocks both read before either writes?
</details>
<details><summary>Hint 2: the idea</summary>

`atomicAdd(pointer, value)` adds to the value at that address in one step.
</details>
<details><summary>Hint 3: an outline</summary>

Keep the `if`, or every thread will add. `total` is already a pointer, so pass it with no star. In the twin, the call is `cuda.atomic.add(array, index, value)`.
</details>
<details><summary>On a Mac: the Python twin</summary>

Replace the whole cell with this, and edit it instead.

```python
@cuda.jit
def grand_total(block_totals, total):
    # BEGIN SOLUTION: if cuda.threadIdx.x == 0: total[0] += block_totals[cuda.blockIdx.x]
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, block_totals[cuda.blockIdx.x])
    # END SOLUTION
```
</details>
"""

# %%
# INCLUDE races/grand_total.cu

# %%
check("races.atomic", grand_total)

# %% [markdown] tags=["solution"]
"""
**Why.** Two atomics never race, though they may still come in either order. Float addition rounds, so the last bits of such a total can differ between runs. A kernel that must repeat exactly writes a value for each block, and adds them in a second launch.
"""

# %% [markdown] tags=["slide"]
"""
## What to keep

- Passing runs say little about a race. Ask what orders each pair of accesses.
- A shared buffer needs a barrier between its write and its read, and another before it is written again.
- A second buffer saves that barrier. It is free until it lowers occupancy.
- Ask for `compute-sanitizer --tool racecheck`, on blocks of several warps. It does not watch global memory.

Next: [09 · Memory traffic](09-memory-traffic.ipynb).
"""
