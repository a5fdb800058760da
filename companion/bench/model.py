"""The benchmark cases of a whole model: seeded weights of SmolLM2-135M's sizes."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from companion import llama
from companion.bench import llama_cpp
from companion.bench.cpu import STREAMS, on_each_thread, read_memory
from companion.bench.rig import Case, Rig, Suite, importable
from companion.graph import Program
from companion.hardware.timing import Call
from companion.hardware.vector import VECTOR_BYTES
from companion.llama import Changes, Decoder, Model
from companion.llama.changes import REPLAY, SEPARATE, SUPER_KERNEL
from companion.llama.model import EMBEDDING, HEAD

PROMPT_TOKENS, LONG_CONTEXT, PENALTY = 64, 1024, 0.1
ONE_TOKEN, SWITCHED, PROFILED = "one token", "one token, switched", "one token, by op"
READING = "reading the weights"
FORMATS = {"bf16": None, "q8_0": "q8_0", "q4_0": "q4_0"}
LONG_PROMPT, DECODED = 256, 32  # the tokens of a benchmark against llama.cpp
OFF = {
    "no strided writes": Changes(strided_writes=False),
    "hit counts kept": Changes(elided_counts=False),
    "old launch rule": Changes(launch_rule=False),
    "no fusion": Changes(fusion=False),
    "separate launches": Changes(launches=SEPARATE),
}
ON_GPU_ONLY = {
    "no fusion, separate launches": Changes(fusion=False, launches=SEPARATE),
    "super kernel": Changes(launches=SUPER_KERNEL),
}


@cache
def full_size() -> Model:
    return llama.seeded(llama.SMOLLM2_SIZES)


def _prompt(length: int) -> list[int]:
    return np.random.default_rng(0).integers(256, size=length).tolist()


def _primed(rig: Rig, model: Model, length: int, **options: Any) -> Decoder:
    decoder = Decoder(model, rig.device, context=length + 1, **options)
    decoder.feed(_prompt(length))
    return decoder


def _next_token(decoder: Decoder) -> Call:
    """All the work of one more token, at the same position each time."""
    length = decoder.length

    def step() -> Callable[[], np.ndarray]:
        decoder.length = length
        decoder.feed([7])
        decoder.best_token()
        return decoder.logits

    return step


def _case(
    contenders: dict[str, Any], model: Model, target: float | None, against: str | None
) -> Case:
    """Each gives a way to fetch its logits, which must agree with ours. bfloat16 has 3 digits."""

    def is_right(name: str) -> bool:
        got, want = (np.asarray(contenders[who]()()) for who in (name, "tuned"))
        tolerance = 0.3 if "bfloat16" in name else 1e-3
        others = np.arange(len(want)) != 7  # whose penalty grows with each call
        return bool(np.isfinite(want).all() and np.abs(got - want)[others].max() < tolerance)

    moved = model.weight_bytes
    return Case(contenders, is_right, moved, moved, target, against, by_wall_clock=True)


def as_transformers(model: Model, rig: Rig, library: Any, dtype: str) -> Any:
    """The same weights, which must be tied, in that library's Llama."""
    torch, sizes = rig.peers["PyTorch"], model.config
    config = library.LlamaConfig(
        vocab_size=sizes.vocabulary, hidden_size=sizes.width, intermediate_size=sizes.hidden,
        num_hidden_layers=sizes.layers, num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.shared_heads, rms_norm_eps=sizes.eps, rope_theta=sizes.rope_base,
        max_position_embeddings=sizes.context, tie_word_embeddings=True,
    )  # fmt: skip
    with torch.device("cuda" if rig.device == "gpu" else "cpu"):
        peer = library.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval()
    weights = {name: torch.from_numpy(x.astype(np.float32)) for name, x in model.weights.items()}
    peer.load_state_dict(weights | {HEAD: weights[EMBEDDING]})
    return peer


def _transformers_step(rig: Rig, library: Any, dtype: str, length: int) -> Call:
    torch, peer = rig.peers["PyTorch"], as_transformers(full_size(), rig, library, dtype)
    device = peer.device
    token = torch.tensor([[7]], device=device)
    with torch.inference_mode():
        past = peer(
            torch.tensor([_prompt(length)], device=device), logits_to_keep=1
        ).past_key_values

    @torch.inference_mode()
    def step() -> Callable[[], Any]:
        logits = peer(token, past_key_values=past).logits[0, -1]
        logits.argmax().item()
        past.crop(-1)
        return lambda: logits.float().cpu()

    return step


def against_transformers(length: int, target: float | None, rig: Rig) -> Case:
    contenders = {"tuned": _next_token(_primed(rig, full_size(), length))}
    library = "PyTorch" in rig.peers and importable(it="transformers").get("it")
    for dtype in ("float32", "bfloat16") if library else ():
        contenders[f"PyTorch, transformers in {dtype}"] = _transformers_step(
            rig, library, dtype, length
        )
    return _case(contenders, full_size(), target, None)


@lru_cache(1)
def _in_format(quantize: str | None) -> Model:
    return llama.seeded(llama.SMOLLM2_SIZES, quantize=quantize) if quantize else full_size()


def against_llama_cpp(quantize: str | None, is_prefill: bool, rig: Rig) -> Case:
    """Ours also picks each best token. `llama-bench` does not, and shows no result to check."""
    model, prompt = _in_format(quantize), _prompt(LONG_PROMPT)
    decoder = Decoder(model, rig.device, context=LONG_PROMPT + DECODED)
    decoder.feed(prompt)

    def run() -> None:
        decoder.length = 0 if is_prefill else LONG_PROMPT
        for tokens in [prompt] if is_prefill else [[7]] * DECODED:
            decoder.feed(tokens)
            decoder.best_token()

    def time_us() -> float:
        start = time.perf_counter()
        run()
        return 1e6 * (time.perf_counter() - start)

    def is_right(name: str) -> bool:
        """Prefill and decode share no kernel for products, so each checks the other."""
        run()
        got, decoder.length = decoder.logits(), LONG_PROMPT - is_prefill
        decoder.feed(prompt[-1:] if is_prefill else [7] * DECODED)
        return bool(np.abs(got - decoder.logits()).max() < (0.3 if quantize else 1e-3))

    timers = {"tuned": time_us}
    if llama_cpp.is_installed():
        baseline = llama_cpp.LlamaBench(model, rig.threads or 1)
        sizes = (LONG_PROMPT, 0, 0) if is_prefill else (0, DECODED, LONG_PROMPT)
        timers[baseline.name] = partial(baseline.time_us, *sizes)
    count = sum(x.size for name, x in model.weights.items() if name != EMBEDDING)
    flops, moved = (2 * count * LONG_PROMPT, 0) if is_prefill else (0, DECODED * model.weight_bytes)
    target = 0.9 if is_prefill else 1
    return Case(
        {"tuned": run},
        is_right,
        flops * (not quantize),
        moved,
        target,
        most_rounds=9,
        timers=timers,
    )


def _llama_cpp_cases() -> Suite:
    names = {True: f"prefill of {LONG_PROMPT}", False: f"{DECODED} tokens after {LONG_PROMPT}"}
    return {
        f"{form}, {name}": partial(against_llama_cpp, quantize, is_prefill)
        for form, quantize in FORMATS.items()
        for is_prefill, name in names.items()
    }


def against_reading(rig: Rig) -> Case:
    """The baseline is the kernel that finds the ceiling, on as many bytes as the weights have."""
    threads, model = rig.threads or 1, full_size()
    vectors = model.weight_bytes // VECTOR_BYTES // STREAMS // threads
    shares = np.ones((threads, STREAMS, vectors * VECTOR_BYTES // 4), np.float32)
    read = partial(on_each_thread, shares, True) if threads > 1 else partial(read_memory, shares[0])
    ours = _case({"tuned": _next_token(_primed(rig, model, PROMPT_TOKENS))}, model, 0.6, READING)

    def is_right(name: str) -> bool:
        return (
            bool(np.isclose(read(), shares.size, 1e-4)) if name == READING else ours.is_right(name)
        )

    return replace(ours, contenders=ours.contenders | {READING: read}, is_right=is_right)


def switched(build: Callable[[], Model], rig: Rig) -> Case:
    variants = {"tuned": Changes()} | OFF | (ON_GPU_ONLY if rig.device == "gpu" else {})
    if rig.device == "cpu":
        del variants["old launch rule"]
    model = build()
    decoders = {
        name: _primed(rig, model, PROMPT_TOKENS, changes=changes, repetition_penalty=PENALTY)
        for name, changes in variants.items()
    }
    return _case({name: _next_token(x) for name, x in decoders.items()}, model, None, "no fusion")


def kinds_of_launch(program: Program) -> dict[str, list[int]]:
    """The places in `program.dispatches`, by the part of the model that they serve."""
    kinds, is_feeding_forward = defaultdict(list), False
    for place, dispatch in enumerate(program.dispatches):
        is_feeding_forward |= "glu" in dispatch.ops
        if place == len(program.dispatches) - 1:
            kind = "the output's product"
        elif "matmul" in dispatch.ops:
            kind = "feed-forward products" if is_feeding_forward else "attention's products"
            is_feeding_forward = "glu" in dispatch.ops
        else:
            names = {"rms_norm": "norms", "decode_attention": "attention"}
            kind = names.get(dispatch.ops[0], "rotations and rows")
        kinds[kind].append(place)
    return kinds


def profiled(rig: Rig) -> Case:
    """Each kind of launch alone: one by one on a CPU, and replayed on a GPU."""
    replay, model = rig.device == "gpu", full_size()
    decoder = _primed(
        rig, model, PROMPT_TOKENS, changes=Changes(launches=REPLAY if replay else SEPARATE)
    )
    whole = _case({"tuned": _next_token(decoder)}, model, None, None)
    parts: dict[str, Call] = {
        kind: decoder.step.only(places, replay=replay)
        for kind, places in kinds_of_launch(decoder.program).items()
    }
    want = whole.contenders["tuned"]()()  # type: ignore[operator]

    def is_right(name: str) -> bool:
        """A part has no result of its own, but must leave the whole able to give its."""
        (whole.contenders | parts)[name]()
        return np.array_equal(whole.contenders["tuned"]()(), want)  # type: ignore[operator]

    return replace(whole, contenders=whole.contenders | parts, is_right=is_right)


def switches(device: str) -> Suite:
    return {SWITCHED: partial(switched, full_size)}


def small_switches(device: str) -> Suite:
    return {f"{SWITCHED}, small model": partial(switched, llama.seeded)}


def profile(device: str) -> Suite:
    return {PROFILED: profiled}


def suite(device: str) -> Suite:
    cases: Suite = {
        ONE_TOKEN: partial(against_transformers, PROMPT_TOKENS, 3 if device == "cpu" else 5),
        f"{ONE_TOKEN}, after {LONG_CONTEXT:,}": partial(against_transformers, LONG_CONTEXT, None),
    }
    cases |= {f"{ONE_TOKEN}, against memory": against_reading} if device == "cpu" else {}
    cases |= _llama_cpp_cases() if device == "cpu" else {}
    return cases | profile(device) | switches(device) | small_switches(device)
