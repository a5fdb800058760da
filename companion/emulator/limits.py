"""How large a job the emulator takes. `docs/emulator.md` lists these."""

MOST_SOURCE_BYTES = 4 << 20  # of C++ given as text
MOST_PTX_BYTES = 128 << 20  # of a whole file, of which only the kernel's part is parsed
MOST_FUNCTION_BYTES = 8 << 20  # of one function's PTX
COMPILE_SECONDS = {"NVRTC": 60, "nvcc": 900}

MOST_THREADS = 1 << 26  # that one launch runs
MOST_SHARED_BYTES = 227 << 10  # of a block, on any GPU up to the H100
MOST_STATIC_SHARED_BYTES = 48 << 10  # of those; NVIDIA's assembler refuses more
MOST_LOCAL_BYTES = 512 << 10  # of a thread
MOST_VARIABLE_BYTES = 256 << 20  # of a `__device__` variable
MOST_SHADOW_BYTES = 4 << 30  # for the race checker, which takes up to 32 for each byte touched
MOST_PRIVATE_BYTES = 2 << 30  # of registers and local memory, for the threads that run at once
DEEPEST_CALL = 64
MOST_PRINTED = 10_000  # characters

BUDGET = 100_000_000  # instructions, counted for each warp; a launch gets this and a bit more:
BUDGET_A_WARP = 1000
LARGEST_BUDGET = 2**36
SHARE_OF_ONE_WARP = 50  # an instruction costs as much again as for this many warps
