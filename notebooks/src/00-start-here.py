# %% [markdown] tags=["slide"]
"""
# 00 · Start here

A **kernel** is a small function that does the heavy arithmetic of a program: a matrix product, a sum, a convolution. (Jupyter uses the word for the process behind a notebook. We never do.) A pull request to a kernel usually claims to be faster and just as correct. This course teaches you to check both claims, by replaying real reviews.

You need to know NumPy. You need no GPU and no C++. In 45 minutes you will be able to:

- work out the fastest that a kernel could possibly run;
- tell a real speed-up from noise;
- write a small GPU kernel, and read one in C++.
"""

# %% [markdown]
"""
## Check your set-up · minute 0

Click the cell below and press **Shift+Enter**. The first run compiles two kernels, which takes several seconds. If it fails, run `kernel-review doctor` in a terminal (**File → New → Terminal**); it names the fix.
"""

# %%
import numpy as np

from companion.course import benchmark, check, cuda, simulate
from companion.course import start_here as lesson

lesson.check_set_up()

# %% [markdown]
"""
Now the widgets. Run this cell and drag the slider. If you see no slider, reload the page and run the cell again.
"""

# %%
lesson.try_a_slider()

# %% [markdown] tags=["slide"]
"""
## The course

Each lesson takes about an hour. You read a merged change, predict its effect, build it, break it, measure it and review it. Then you learn what the real reviewers said. We call the project under review **upstream**.

**Part I** is a complete course of one day, and all of its code is Python.

| Lesson | Project | The reviewer's question | Needs first |
|:-|:-|:-|:-|
| [01 Strided GEMM](01-strided-gemm.ipynb) | PaddlePaddle | What does a hidden copy cost? | 00 |
| [02 Hit counts](02-hit-counts.ipynb) | CANN | Is this work safe to skip? | 00 |
| [03 Launch shapes](03-launch-shapes.ipynb) | PaddlePaddle | Are the GPU's threads busy? | 00 |
| [04 Fusion dispatch](04-fusion-dispatch.ipynb) | llama.cpp | Did this refactor change anything? | 00 |
| [05 Super kernels](05-super-kernels.ipynb) | CANN | Do these tests test the change? | 04 |
| [06 A real model](06-real-model.ipynb) | Ours | What do those five buy in a language model? | 04, 05 |
| [07 Review exam](07-review-exam.ipynb) | Ours | Which of ten new patches should be merged? | 01 to 05 |
"""

# %% [markdown] tags=["slide"]
"""
**Part II** reviews recent pull requests in the languages in which they arrive, CUDA C++ and Triton. It needs no GPU either.

| Lesson | Project | The reviewer's question | Needs first |
|:-|:-|:-|:-|
| [08 Races](08-races.ipynb) | llama.cpp | Can two threads collide? | 00, 03 |
| [09 Memory traffic](09-memory-traffic.ipynb) | llama.cpp | What does this access pattern cost? | 08 |
| [10 Triton offsets](10-triton-offsets.ipynb) | Dion | Does it still work on a huge tensor? | 01, 08 |
| [11 Quantised weights](11-quantised-weights.ipynb) | llama.cpp | Is this bit trick right for every input? | 06, 08 |
| [12 Attention](12-attention.ipynb) | llama.cpp | Can a 16-bit sum overflow? | 06, 08, 11 |
| [13 Second exam](13-second-exam.ipynb) | Ours | Which of ten more should be merged? | 08 to 12 |
| [14 Your own review](14-your-own-review.ipynb) | Yours | What does the evidence say about a real pull request? | 08 to 10 |
"""

# %% [markdown]
"""
## How exercises work · minute 4

Replace `...` with your answer, or the `raise` line with your code, and run the cell. `check` passes it, or shows the smallest input that fails. It names a cause only when your results are exactly those of a mistake that it knows. Your functions are tried in a separate process, so an endless loop costs ten seconds and nothing else.

No cell needs an earlier answer, so skip whatever you like. Coding tasks have three folded hints, and there is a [solved copy](solutions/00-start-here.ipynb) of every lesson.

To see how far you are, save your notebooks and run `!kernel-review progress .` in a cell. It prints one line.
"""

# %% [markdown]
"""
**Exercise 1.** `x` and `y` each hold 1,000 float32 values, of 4 bytes each. How many bytes travel between memory and the processor, in either direction, during `y += x`? Try a wrong answer too.
"""

# %%
bytes_moved = 12_000  # SOLUTION
check("start.bytes", bytes_moved)

# %% [markdown] tags=["slide"]
"""
## Bytes against FLOPs · minute 7

A processor has two speed limits. It can do only so many floating-point operations (**FLOPs**) a second; a GFLOP/s is a billion. And it can **load** from memory, or **store** to it, only so many bytes a second: the **bandwidth**. The two jobs run at the same time, and the kernel is finished when both are.

So two counts, which you can take from a diff with a pencil, give a **floor**: a time that no version of the kernel can beat. A kernel near its floor cannot be tuned further, only given less to do. A benchmark below its floor is measuring something else.
"""

# %% [markdown]
"""
**Exercise 2.** Return the floor, in seconds.

<details><summary>Hint 1: a question</summary>

Washing takes 8 minutes and drying takes 2, and they run side by side. When are you done?
</details>
<details><summary>Hint 2: the idea</summary>

Each job's time is its amount divided by its rate. You wait for the slower one.
</details>
<details><summary>Hint 3: an outline</summary>

Compute `compute_s` and `memory_s`, and return the larger.
</details>
"""


# %%
def floor_seconds(flops, bytes_moved, flops_per_s, bytes_per_s):
    # BEGIN SOLUTION: raise NotImplementedError  # 1 to 3 lines
    compute_s = flops / flops_per_s
    memory_s = bytes_moved / bytes_per_s
    return max(compute_s, memory_s)
    # END SOLUTION


check("start.floor", floor_seconds)

# %% [markdown] tags=["solution"]
"""
**Why.** The floor is the larger time, not the sum, because a processor fetches the next values while it works on these. Real kernels overlap the two imperfectly, which is one reason that they stay above the floor.
"""

# %% [markdown] tags=["slide"]
"""
A kernel's FLOPs divided by its bytes is its **intensity**. The machine's FLOP rate divided by its bandwidth is its **balance**. Below the balance, a kernel waits for memory and is **memory-bound**; above it, **compute-bound**. A floor on time is a roof on speed, so a plot of best speed against intensity is called a **roofline**.
"""

# %% [markdown] tags=["slide"]
"""
The next cell measures your own roof. The dot is one layer of a neural network: a batch of rows times a 4096×4096 weight matrix. A larger batch uses each weight more often.

1. From which batch is the layer compute-bound on your CPU? On the GPU?
2. On the GPU, how much higher is the floor for 16 rows than for one? It is given under the plot.
"""

# %% tags=["slide"]
lesson.explore_roofline()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Each 4-byte weight does 2 FLOPs for each row, so a small batch of B has an intensity of about B/2. The roof bends where B is twice the machine's balance, which is usually further right on a GPU.
2. Hardly at all. To the left of the bend, extra rows are nearly free, because the time goes on reading the weights. That is why servers batch their users.
</details>

A label under every figure says where it comes from: *measured here*, *recorded on* a named GPU, *modelled*, or *reported upstream*. Do real kernels respect the roof? `gemm`, this course's matrix product, runs the layer below.
"""

# %% tags=["slide"]
lesson.plot_kernels()

# %% [markdown]
"""
Faster arithmetic would do nothing for the kernels on the slope. Near the bend, a kernel must overlap its two jobs perfectly to touch the roof, and few do. A dot can sit above the slope if some of its data stayed in a **cache**, a small fast memory beside the processor. That is also the first of several ways in which a timing can mislead.

## How timings mislead · minute 15

`benchmark` times several functions, and compares each with the first, which is the **baseline**. The range in brackets shows how uncertain that ratio is, and we will come back to it.

**The size decides.** Both of these do 16 million additions, but the second repeats one small piece 256 times. Predict which is faster.
"""

# %% tags=["slide"]
x, y, out = np.random.default_rng(0).random((3, 256, 65_536), np.float32)

benchmark(
    {
        "every row": lambda: [np.add(x[i], y[i], out=out[i]) for i in range(256)],
        "one row, 256 times": lambda: [np.add(x[0], y[0], out=out[0]) for i in range(256)],
    }
)

# %% [markdown]
"""
A benchmark that repeats a small input measures the cache, not memory. Ask what size the real caller uses.

**The allocation is timed too.** The operating system must clear a large new array before handing it over. A patch can look faster only because its benchmark reuses an output, and the baseline's does not.
"""

# %%
benchmark({"into an old array": lambda: np.add(x, y, out=out), "into a new one": lambda: x + y})

# %% [markdown]
"""
**The first call is different.** It may compile code, load libraries and fill caches. Here is a tiny kernel. The library numba, which builds all of this course's kernels, compiles it to machine code when it is first called.
"""

# %%
import time

import numba


@numba.njit
def total(values):
    return values.sum()


for call in 1, 2, 3:
    start = time.perf_counter()
    total(x[0])
    print(f"call {call}: {1e3 * (time.perf_counter() - start):8.3f} ms")

# %% [markdown]
"""
**Nothing takes the same time twice.** Other programs interrupt, and the clock speed drifts. So `benchmark` warms up, and lets the functions take turns for 16 rounds. It gives the median of the rounds' ratios, and an interval that should hold the true ratio 19 times in 20. Here a function is timed against itself. Run it a few times. Timings vary and counts do not, so this course grades your kernels by counts.
"""

# %% tags=["slide"]
benchmark({"this": lambda: x.sum(), "exactly the same": lambda: x.sum()})

# %% [markdown]
"""
**Exercise 3.** A pull request reports a speed-up of 1.03×, with an interval of 0.96–1.09. What has it shown: `"faster"`, `"no gain"` or `"cannot tell"`?
"""

# %%
conclusion = "cannot tell"  # SOLUTION
check("start.claim", conclusion)

# %% [markdown] tags=["slide"]
"""
## A first GPU kernel · minute 22

CUDA is NVIDIA's way to program its GPUs. You write what *one* **thread** does, and **launch** thousands, which all run that same function. Threads come in **blocks** of a size that you choose, and the blocks of one launch make up the **grid**.
"""

# %% [markdown] tags=["slide"]
"""
A thread finds its work from three numbers: its block's place in the grid, the block's size, and its own place in the block. (`.x` picks the first of up to three axes.) The kernel below records them. `@cuda.jit` marks it as a GPU kernel, which returns nothing and stores its results in an array. `simulate` runs it as 2 blocks of 3 threads, on our **emulator**: a GPU in software, which checks every load and store. It shows what a kernel does, never how fast.
"""


# %% tags=["slide"]
@cuda.jit
def introduce(table):
    block, size, thread = cuda.blockIdx.x, cuda.blockDim.x, cuda.threadIdx.x
    table[block * size + thread] = block, size, thread


table = np.zeros((6, 3), int)
simulate(introduce, 2, 3, table)  # on a GPU: introduce[2, 3](table)
print("block, size, thread", table, sep="\n")

# %% [markdown] tags=["slide"]
"""
The hardware cuts each block into **warps** of 32 threads, which normally run each instruction together, though a kernel may not rely on that. A warp's 32 places are its **lanes**. A lane with no work takes just as long, and a warp never spans two blocks. A size that does not divide evenly is **ragged**.

1. With 128 values, which block sizes waste no lane?
2. Why are blocks of 33 threads so much worse than blocks of 32?
"""

# %% tags=["slide"]
lesson.explore_threads()

# %% [markdown] tags=["slide"]
"""
<details><summary>Compare your answers</summary>

1. Sizes 32, 64 and 128 waste nothing: each is whole warps, and divides 128.
2. A block of 33 needs a second warp for its one extra thread, so about half of all lanes are empty.
</details>

**Exercise 4.** You launch the fewest blocks of 256 threads that give each of 1,000 values a thread. How many threads have no value?
"""

# %%
idle_threads = 24  # SOLUTION
check("start.idle-threads", idle_threads)

# %% [markdown]
"""
**Exercise 5.** Compute `y[i] += a * x[i]`, with one thread for each `i`. There may be more threads than values, and a GPU does not check indices: a stray thread silently overwrites another array. An `if` that stops it is a **bounds guard**. (The emulator does check, and names the thread.)

<details><summary>Hint 1: a question</summary>

With blocks of 4, which value belongs to thread 1 of block 2? What should it do if there are only 9 values?
</details>
<details><summary>Hint 2: the idea</summary>

There is no loop; the launch is the loop. Compute one index as `introduce` did, and compare it with `len(y)`.
</details>
<details><summary>Hint 3: an outline</summary>

```python
i = ... * ... + ...
if i < ...:
    y[i] += ...
```
</details>
"""


# %%
@cuda.jit
def scale_and_add(a, x, y):
    # BEGIN SOLUTION: raise NotImplementedError  # about 3 lines
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < len(y):
        y[i] += a * x[i]
    # END SOLUTION


check("start.first-kernel", scale_and_add)

# %% [markdown] tags=["solution"]
"""
**Why.** Each earlier block has taken `blockDim.x` values, and `threadIdx.x` counts on from there. The `if` is the bounds guard. Without it, the kernel passes every test whose length is a multiple of the block size, so look for it in every GPU diff.
"""

# %% [markdown] tags=["slide"]
"""
## Shared memory · minute 31

Arrays passed to a kernel live in **global memory**, which is large and slow. Each block also has a little fast **shared memory**, which only its own threads can see. They load a piece of the input into it once, as a **tile**, and all use that.

Warps run in no fixed order, so a thread may read a place before its neighbour has filled it. That is a **race condition**, or race for short. `cuda.syncthreads()` is a **barrier**: no thread of the block passes until all have arrived. Keep it outside any `if` that some threads skip.
"""

# %% [markdown] tags=["slide"]
"""
This kernel reverses each block's values. `cuda.grid(1)` is short for the index that you computed above. Run it, then delete its barrier and run it again.
"""


# %% tags=["slide"]
@cuda.jit
def reverse_each_block(values):
    tile = cuda.shared.array(4, np.float64)  # one for each block
    t, i = cuda.threadIdx.x, cuda.grid(1)
    tile[t] = values[i]
    cuda.syncthreads()
    values[i] = tile[3 - t]


values = np.arange(1.0, 9.0)
simulate(reverse_each_block, 2, 4, values)
values

# %% [markdown]
"""
<details><summary>What you should see</summary>

Without the barrier, the values are still right, and the emulator reports a race all the same. It asks what *could* happen, not what did. On a GPU such a kernel can pass its tests for years, and fail when a block grows past one warp. (`cuda.syncwarp()`, in the report, is a barrier for one warp alone.)
</details>

Part II returns to this kernel's two subjects: to race conditions in [08 · Races](08-races.ipynb), and to what a tile costs in [09 · Memory traffic](09-memory-traffic.ipynb).
"""

# %% [markdown]
"""
**Exercise 6.** Compute `out[i] = x[i + 1] - x[i]`; `out` is one shorter than `x`. Done directly, that loads each value twice. Your budget is one load from `x` for each value, plus one for each block. Blocks have 8 threads, and there is a thread for every value of `x`.

<details><summary>Hint 1: a question</summary>

Thread 7 needs a value that no thread of its block would load. Where can it go, and who fetches it?
</details>
<details><summary>Hint 2: the idea</summary>

Each thread copies its own value into `tile[t]`. The last thread also copies the next value into `tile[8]`. After a barrier, subtract within the tile. Each of those three steps needs its own bounds guard.
</details>
<details><summary>Hint 3: an outline</summary>

```python
if i < len(x):
    ...  # my value
if t == THREADS - 1 and ...:
    ...  # the next block's first value
...  # wait
if i < len(out):
    ...  # subtract
```
</details>
"""

# %%
THREADS = 8
SLOTS = THREADS + 1


@cuda.jit
def differences(x, out):
    tile = cuda.shared.array(SLOTS, np.float64)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    # BEGIN SOLUTION: raise NotImplementedError  # about 7 lines
    if i < len(x):
        tile[t] = x[i]
    if t == THREADS - 1 and i + 1 < len(x):
        tile[THREADS] = x[i + 1]
    cuda.syncthreads()
    if i < len(out):
        out[i] = tile[t + 1] - tile[t]
    # END SOLUTION


check("start.shared-memory", differences)

# %% [markdown] tags=["solution"]
"""
**Why.** Blocks cannot see each other's tiles, so the value on each border is loaded twice. The barrier stands outside every `if`, so idle threads reach it too. Load, wait, compute: most fast GPU kernels have this shape.
"""

# %% [markdown] tags=["slide"]
"""
## Reading C++ and CUDA · minute 40

The lessons link to diffs in C++. You need only read them.

| You see | It means |
|:-|:-|
| `float* p` | A **pointer**: an address, with no shape and no length |
| `p + 5` | NumPy's `p[5:]` |
| `const`, `T& x` | Read-only; passed without a copy |
| `template <typename T>` | Compiled once for each type `T` |
| `constexpr`, `kWarpSize` | Known when compiling; `k` marks a constant |
| `a ? b : c` | `b if a else c` |
| `7 / 2`, `&&`, `!` | `7 // 2`, `and`, `not` |
| `a::b`, `a->b` | `a.b` |
| `CHECK_EQ(a, b)` | Abort unless they are equal |
| `__global__`, `__device__` | A kernel; a function that kernels call |
| `__shared__`, `__syncthreads()` | Shared memory; the barrier |
| `f<<<blocks, threads>>>(x)` | `f[blocks, threads](x)` |
"""

# %% [markdown]
"""
**Exercise 7.** Which index of `data` does thread 3 of block 2 change?

```cpp
template <typename T>
__global__ void ScaleRows(T* data, const int width, const int pitch, const T factor) {
  T* row = data + blockIdx.x * pitch;
  if (threadIdx.x < width) row[threadIdx.x] *= factor;
}

ScaleRows<float><<<4, 12>>>(data, 6, 10, 0.5f);
```
"""

# %%
index = 23  # SOLUTION
check("start.read-cuda", index)

# %% [markdown] tags=["slide"]
"""
## What to keep

Ask four things of any kernel pull request:

1. How many bytes and FLOPs, before and after? Which of the two sets the floor?
2. Was the timing warm, fair, at a real size, and outside the noise?
3. What happens at a ragged edge?
4. Is there a barrier between writing shared memory and reading it?

In that last kernel the rows were 6 values long and 10 apart. A matrix with such gaps once crashed a neural network, and it is the subject of [01 · Strided GEMM](01-strided-gemm.ipynb).
"""
