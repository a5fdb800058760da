"""What a user's loop sees: PyTorch's tensors, default arguments, and the host's cost included."""

import importlib.util
import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import companion
from companion import llama
from companion.bench.model import as_transformers
from companion.bench.rig import Case, Rig, Suite
from companion.hardware.timing import Call

LOOP_US, MOST_CALLS = 10_000, 200  # of one timed loop
FLASH = "PyTorch, FlashAttention-2"
SIZES = {
    "135M": llama.SMOLLM2_SIZES,
    "1.2B": llama.Config(16, 2048, 8192, 32, 8, 64, 128_256, 8192, 500_000.0, 1e-5, is_tied=True),
}
PROMPT, DECODED = [*range(256)] * 2, 32


def missing_peer(device: str) -> str | None:
    if not importlib.util.find_spec("torch"):
        return "PyTorch"
    if device == "cpu":
        return None
    if not importlib.import_module("torch").version.cuda:
        return "PyTorch for CUDA"
    return None if importlib.util.find_spec("transformers") else "transformers"


def _loop_us(rig: Rig, call: Call, count: int) -> float:
    """For each call of a loop that waits only at its end."""
    rig.finish()
    start = time.perf_counter()
    for _ in range(count):
        call()
    rig.finish()
    return 1e6 * (time.perf_counter() - start) / count


def _timer(rig: Rig, call: Call) -> Callable[[], float]:
    call()
    return partial(_loop_us, rig, call, min(MOST_CALLS, 1 + int(LOOP_US / _loop_us(rig, call, 3))))


def _is_close(got: Any, want: Any, tolerance: float) -> bool:
    return bool((got.double() - want).norm() <= tolerance * want.norm())


def _case(
    rig: Rig, forms: Mapping[str, Callable[..., Any]], arrays: tuple, target: float,
    *, flops: int = 0, against: str | None = None,
) -> Case:  # fmt: skip
    """Each form takes `arrays`. The reference is the form "PyTorch", on float64 copies."""
    torch = rig.peers["PyTorch"]

    def whole(result: Any) -> Any:
        return torch.stack(result) if isinstance(result, tuple) else torch.as_tensor(result)

    want = whole(forms["PyTorch"](*(x.double() if x.is_floating_point() else x for x in arrays)))
    calls: dict[str, Call] = {name: partial(form, *arrays) for name, form in forms.items()}
    size = arrays[0].element_size()
    moved = sum(x.untyped_storage().nbytes() for x in arrays) + want.numel() * size

    def is_right(name: str) -> bool:
        return _is_close(whole(calls[name]()), want, 1e-5 if size == 4 else 1e-2)

    if rig.device == "cpu":
        return Case(calls, is_right, flops, moved, target, against, most_rounds=9)
    timers = {name: _timer(rig, call) for name, call in calls.items()}
    # The ceilings say nothing of tensor cores, so those cases get no share of one.
    flops, moved = (flops, moved) if size == 4 else (0, 0)
    return Case(calls, is_right, flops, moved, target, against, timers=timers)


def _normal(rig: Rig, *shapes: tuple[int, ...], dtype: str = "float32") -> tuple:
    torch, device = rig.peers["PyTorch"], "cuda" if rig.device == "gpu" else "cpu"
    torch.manual_seed(0)
    return tuple(torch.randn(x, device=device, dtype=getattr(torch, dtype)) for x in shapes)


def product(side: int, dtype: str, target: float, rig: Rig) -> Case:
    forms = {"tuned": companion.gemm, "PyTorch": rig.peers["PyTorch"].mm}
    arrays = _normal(rig, (side, side), (side, side), dtype=dtype)
    return _case(rig, forms, arrays, target, flops=2 * side**3)


def row_sums(shape: tuple[int, int], target: float, rig: Rig) -> Case:
    forms = {"tuned": lambda x: companion.reduce(x, "sum", 1), "PyTorch": lambda x: x.sum(1)}
    return _case(rig, forms, _normal(rig, shape), target)


def softmax(shape: tuple[int, int], target: float, rig: Rig) -> Case:
    forms = {"tuned": companion.softmax, "PyTorch": lambda x: x.softmax(-1)}
    return _case(rig, forms, _normal(rig, shape), target)


def batch_norm(target: float, rig: Rig) -> Case:
    var_mean = partial(rig.peers["PyTorch"].var_mean, dim=(0, 2, 3), correction=0)
    forms = {"tuned": companion.batch_norm_statistics, "PyTorch": lambda x: var_mean(x)[::-1]}
    return _case(rig, forms, _normal(rig, (64, 64, 112, 112)), target)


def scatter(dim: int, target: float, rig: Rig) -> Case:
    """Along the first axis, each row of `src` is a message to one node of a graph."""
    shapes = [(8192, 4096)] * 2 if dim else [(50_000, 64), (500_000, 64)]
    x, src = _normal(rig, *shapes)
    distinct = src.shape if dim else (len(src), 1)
    index = rig.peers["PyTorch"].randint(x.shape[dim], distinct, device=x.device).expand(src.shape)
    forms = {
        "tuned": lambda x, index, src: companion.scatter_reduce(x, dim, index, src, "sum"),
        "PyTorch": lambda x, index, src: x.scatter_add(dim, index, src),
    }
    return _case(rig, forms, (x, index, src), target)


def attention(dtype: str, target: float, rig: Rig) -> Case:
    """32 heads of 128, and 2,048 tokens."""
    nn, shape = rig.peers["PyTorch"].nn, (1, 32, 2048, 128)
    sdpa = partial(nn.functional.scaled_dot_product_attention, is_causal=True)
    forms = {"tuned": partial(companion.attention, causal=True), "PyTorch": sdpa}
    against = FLASH if dtype == "bfloat16" else None
    if against:
        forms[FLASH] = nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION)(sdpa)
    arrays, flops = _normal(rig, shape, shape, shape, dtype=dtype), 2 * 32 * 2048 * 2048 * 128
    return _case(rig, forms, arrays, target, flops=flops, against=against)


@lru_cache(1)
def _both_models(name: str, rig: Any) -> tuple[llama.Decoder, Any]:
    model, context = llama.seeded(SIZES[name]), len(PROMPT) + DECODED
    ours = llama.Decoder(model, rig.device, context=context, precision="bfloat16")
    return ours, as_transformers(model, rig, importlib.import_module("transformers"), "bfloat16")


def _model_case(
    rig: Rig, steps: Mapping[str, tuple[Call, Call]], moved: int, target: float | None
) -> Case:
    """Each contender has an untimed start, and a timed run that gives a way to fetch its logits."""

    def logits(name: str) -> Any:
        start, run = steps[name]
        start()
        fetch: Any = run()
        return rig.peers["PyTorch"].as_tensor(fetch()).double().cpu()

    def time_us(start: Call, run: Call) -> float:
        start()
        return _loop_us(rig, run, 1)

    def whole(start: Call, run: Call) -> None:
        start()
        run()

    return Case(
        {name: partial(whole, *step) for name, step in steps.items()},
        lambda name: _is_close(logits(name), logits("tuned"), 0.1),  # both round at every layer
        0,
        moved,
        target,
        most_rounds=9,
        timers={name: partial(time_us, *step) for name, step in steps.items()},
    )


def _feed(decoder: llama.Decoder, start: int, batches: list[list[int]]) -> Call:
    decoder.length = start
    for tokens in batches:
        decoder.feed(tokens)
        decoder.best_token()
    return decoder.logits


def _peer_feed(rig: Rig, forward: Any, batches: list[Any], **options: Any) -> Call:
    with rig.peers["PyTorch"].inference_mode():
        for tokens in batches:
            logits = forward(tokens, logits_to_keep=1, **options).logits[0, -1]
            logits.argmax().item()
    return lambda: logits


def prefill(name: str, target: float | None, rig: Any) -> Case:
    ours, peer = _both_models(name, rig)
    prompt = rig.peers["PyTorch"].tensor([PROMPT], device=peer.device)
    steps = {
        "tuned": (rig.finish, partial(_feed, ours, 0, [PROMPT])),
        "PyTorch, eager transformers": (rig.finish, partial(_peer_feed, rig, peer, [prompt])),
    }
    return _model_case(rig, steps, 0, target)


def decode(name: str, target: float, rig: Any) -> Case:
    torch, (ours, peer) = rig.peers["PyTorch"], _both_models(name, rig)
    prompt, token = (torch.tensor([x], device=peer.device) for x in (PROMPT, [7]))
    library = importlib.import_module("transformers")
    cache = library.StaticCache(config=peer.config, max_cache_len=ours.context)
    torch.compiler.reset()  # or a second model would be compiled for sizes that vary
    compiled = torch.compile(peer.forward, mode="reduce-overhead")

    @torch.inference_mode()
    def start_peer() -> None:
        cache.reset()
        _peer_feed(rig, peer, [prompt], past_key_values=cache)

    run_peer = partial(_peer_feed, rig, compiled, [token] * DECODED, past_key_values=cache)
    run_ours = partial(_feed, ours, len(PROMPT), [[7]] * DECODED)
    steps = {
        "tuned": (partial(_feed, ours, 0, [PROMPT]), run_ours),
        "PyTorch, compiled transformers": (start_peer, run_peer),
    }
    return _model_case(rig, steps, DECODED * ours.model.weight_bytes, target)


def suite(device: str) -> Suite:
    if device == "cpu":
        return {"causal attention, 2,048 tokens": partial(attention, "float32", 0.8)}
    cases: Suite = {
        "gemm, 64³": partial(product, 64, "float32", 0.5),
        "sum of rows, 64×33": partial(row_sums, (64, 33), 0.5),
        "softmax, 64×33": partial(softmax, (64, 33), 0.5),
        "gemm, 1024³": partial(product, 1024, "float32", 0.8),
        "gemm, 4096³": partial(product, 4096, "float32", 0.97),
        "gemm, 4096³, bfloat16": partial(product, 4096, "bfloat16", 0.6),
        "sum of rows, 65536×1024": partial(row_sums, (65536, 1024), 0.95),
        "scatter sum, 8192×4096": partial(scatter, 1, 1.5),
        "scatter sum, graph messages": partial(scatter, 0, 0.8),
        "softmax, 16384×4096": partial(softmax, (16384, 4096), 1),
        "softmax, 8×131072": partial(softmax, (8, 131072), 1),
        "batch-norm statistics, 64×64×112×112": partial(batch_norm, 0.9),
        "causal attention, 2,048 tokens": partial(attention, "float32", 0.6),
        "causal attention, 2,048 tokens, bfloat16": partial(attention, "bfloat16", 0.7),
    }
    for name, target in ("135M", None), ("1.2B", 1):
        cases[f"{name}, prefill of {len(PROMPT)}"] = partial(prefill, name, target)
        cases[f"{name}, {DECODED} tokens after {len(PROMPT)}"] = partial(decode, name, 1.5)
    return cases
