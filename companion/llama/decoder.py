"""Running a model: reading a prompt, keeping its keys and values, and choosing each next token.

A token reads every weight once, so it can go no faster than memory. On the CPU, a second thread
adds only as much as it adds bandwidth, and less when quantised: the waits between ops are as many,
for a fraction of the bytes. On a GPU, each of a small model's kernels is too small to fill it.
"""

import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from companion.graph import Graph, Program, Tensor
from companion.graph.program import DEVICES, PRECISIONS
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.formats.matrix import Quantized
from companion.kernels.reduce import reduce
from companion.kernels.scatter import scatter_reduce
from companion.llama import network
from companion.llama.changes import REPLAY, SUPER_KERNEL, Changes
from companion.llama.model import EMBEDDING, FINAL_NORM, Model, as_model
from companion.llama.network import Places, as_inputs, cache_name, cache_shape

PREFILL_TOKENS = 256  # at a time, which bounds the intermediates' memory
GPU_BATCHES = 4  # a GPU takes that many at once, to fill it and to spread the cost of planning
KEPT_SPANS = 4  # of positions, whose prefill programs are kept. Planning takes milliseconds
LOGITS_A_ROW = 32  # the best logit is found in two steps: its row, and then its place there
DEFAULT_CONTEXT = 2048
ALL_ON = Changes()


class Decoder:
    """One sequence of tokens. `context` is the most tokens that it can hold.

    Each time that a token has appeared, `repetition_penalty` is taken off its logit. With
    `precision="bfloat16"` the KV cache has that type, and a GPU's prefill uses its tensor cores.
    """

    def __init__(
        self, model: Model, device: str = "cpu", *, context: int | None = None,
        repetition_penalty: float = 0, changes: Changes = ALL_ON, precision: str = "float32",
    ) -> None:  # fmt: skip
        config = as_model(model).config
        context = min(config.context, DEFAULT_CONTEXT) if context is None else context
        self.context = arguments.as_count("context", context, most=config.context)
        self.penalty = arguments.as_real("repetition_penalty", repetition_penalty)
        if not 0 <= self.penalty < math.inf:
            raise ValueError(
                f"repetition_penalty is {self.penalty}; it must be finite, and at least 0"
            )
        if not isinstance(changes, Changes):
            raise TypeError(f"changes is {changes!r:.80}; it must be a llama.Changes")
        cache_type = arguments.choose("precision", precision, PRECISIONS)
        self.model, self.changes, self.precision, self.length = model, changes, precision, 0
        # The sequence is the first `length` tokens. All on the device can be made from those.
        self._tokens, self._last_batch = np.zeros(self.context, np.int64), 0
        self._is_midway = False
        self._programs_for = lru_cache(KEPT_SPANS)(lambda start, count: dict[tuple, Program]())
        self._device = place = arguments.choose("device", device, DEVICES)()
        self._open_queue, launches = place.queues({}), changes.launches_on(device)

        rows, shape = -(-config.vocabulary // LOGITS_A_ROW), cache_shape(config, self.context)
        self._rows = place.put(np.full((rows, LOGITS_A_ROW), -np.inf, np.float32))
        self._row_maxima = place.put(np.zeros(rows, np.float32))
        self._logits = self._rows.reshape(self._rows.size)[(slice(config.vocabulary),)]
        self._counts = place.put(np.zeros(config.vocabulary, np.float32))
        self._batch = PREFILL_TOKENS * (GPU_BATCHES if device == "gpu" else 1)
        self._ones = place.put(np.ones(self._batch, np.float32))
        self._places = place.put(np.ones(len(Places._fields), np.int64))
        self._token = self._places[(slice(1),)]
        self._inputs = {name: self._put(values) for name, values in model.weights.items()}
        self._inputs |= {
            cache_name(i): place.put(np.zeros(shape, cache_type)) for i in range(config.layers)
        }
        self._inputs |= {"counts": self._counts}

        with (g := Graph()).scope("token" if launches == SUPER_KERNEL else None):
            places = g.input("places", self._places.shape, np.int64)
            stored, at = as_inputs(g, self._inputs), Places(*(places[i : i + 1] for i in range(5)))
            logits = network.logits_after(g, config, stored, at)
            self.program = self._compile(self._penalised(logits, stored["counts"]))
        inputs = self._inputs | {"places": self._places}
        self.step = self.program.bind(inputs, [self._logits], replay=launches == REPLAY)

    def _put(self, weights: np.ndarray | Quantized) -> Array:
        if isinstance(weights, Quantized):
            return replace(weights, blocks=self._device.put(weights.blocks))
        return self._device.put(weights)

    def _penalised(self, logits: Tensor, counts: Tensor) -> Tensor:
        return logits - logits.graph.scale(counts, self.penalty) if self.penalty else logits

    def _compile(self, y: Tensor) -> Program:
        return y.graph.compile(
            [y], device=self._device.name, patterns=self.changes.patterns, precision=self.precision
        )

    def feed(self, tokens: Sequence[int]) -> None:
        """Add tokens to the sequence. Several at once share each reading of the weights.

        If it is interrupted, it has added all of them or none, and `length` says which.
        """
        given = self._checked(tokens)
        if not len(given):
            return
        self._recover()
        stop = self.length + len(given)
        self._tokens[self.length : stop] = given
        self._is_midway = True
        for start in range(self.length, stop, self._batch):
            self._run(start, min(start + self._batch, stop))
        self._last_batch, self.length, self._is_midway = start, stop, False

    def _run(self, start: int, stop: int) -> None:
        at = Places.of(self._tokens[start:stop], start)
        if len(at.tokens) == 1:
            with self._open_queue() as queue:
                self._device.write(queue, np.concatenate(at), self._places)
            self._count(self._token)
            self.step()
        else:
            self._count(tokens := self._device.put(at.tokens))
            with self._open_queue() as queue:
                shape, dtype = (len(at.tokens), self.model.config.width), np.dtype(np.float32)
                self._prefill(at, tokens, queue.empty(shape, dtype), queue.empty(shape, dtype))

    def _prefill(self, at: Places, tokens: Array, x: Array, y: Array) -> None:
        """The positions are constants, so that a graph knows where their rows lie. So each span of
        them is planned afresh, but for one layer only, and run with each layer's weights.
        """
        config, programs = self.model.config, self._programs_for(at.positions[0], len(at.tokens))

        def run(build: Callable[..., Tensor], inputs: dict[str, Array], out: Array) -> None:
            key = build.__name__, *(each.dtype for each in inputs.values())  # layers may differ
            if key not in programs:
                own = as_inputs(g := Graph(), inputs)
                programs[key] = self._compile(build(g, own, Places(*map(g.constant, at))))
            programs[key](inputs, [out])

        def embed(g: Graph, own: dict[str, Tensor], _: Places) -> Tensor:
            return g.get_rows(own[EMBEDDING], own["tokens"])

        def layer(g: Graph, own: dict[str, Tensor], places: Places) -> Tensor:
            return network.layer(g, config, own, own["x"], places)

        def end(g: Graph, own: dict[str, Tensor], places: Places) -> Tensor:
            last = network.layer(g, config, own, own["x"], places, is_last=True)
            return self._penalised(network.scores(g, config, own, last), own["counts"])

        run(embed, {EMBEDDING: self._inputs[EMBEDDING], "tokens": tokens}, x)
        for i in range(config.layers - 1):
            run(layer, network.of_layer(config, i, self._inputs) | {"x": x}, y)
            x, y = y, x
        inputs = network.of_layer(config, config.layers - 1, self._inputs) | {"x": x}
        ending = FINAL_NORM, network.head_name(config), "counts"
        run(end, inputs | {name: self._inputs[name] for name in ending}, self._logits)

    def _recover(self) -> None:
        """Put back the counts and logits that an unfinished feed has changed.

        Its keys and values do no harm: they lie past the sequence's end, where nothing reads.
        """
        if not self._is_midway:
            return
        counts = np.bincount(self._tokens[: self._last_batch], minlength=self._counts.size)
        with self._open_queue() as queue:
            self._device.write(queue, counts.astype(np.float32), self._counts)
        if self.length:
            self._run(self._last_batch, self.length)
        self._is_midway = False

    def _checked(self, tokens: Sequence[int]) -> np.ndarray:
        shape, vocabulary = arguments.shape_of("tokens", tokens), self.model.config.vocabulary
        if len(shape) == 1 and self.length + shape[0] > self.context:
            raise ValueError(
                f"that would make {self.length + shape[0]:,} tokens; the context holds "
                f"{self.context:,}"
            )
        if len(shape) != 1 or ((given := np.asarray(tokens)).size and given.dtype.kind not in "iu"):
            raise TypeError(f"tokens is {reprlib.repr(tokens)}; it must be a list of integers")
        for bad in given[(given < 0) | (given >= vocabulary)][:1]:
            raise IndexError(
                f"tokens holds {bad}; it must be at least 0 and less than {vocabulary}"
            )
        return given

    def _count(self, tokens: Array) -> None:
        """A wide row, a few updates, and in place: lesson 02's case."""
        if self.penalty:
            scatter_reduce(
                self._counts, 0, tokens, self._ones, "sum", out=self._counts, check_index=False,
                strategy=self.changes.scatter_strategy,
            )  # fmt: skip

    def _require_logits(self) -> None:
        if not self.length:
            raise ValueError("the sequence is empty; feed it at least one token first")
        self._recover()

    def logits(self) -> np.ndarray:
        """A score for each token that might come next."""
        self._require_logits()
        with self._open_queue() as queue:
            return self._device.read(queue, self._logits).copy()

    def best_token(self) -> int:
        self._require_logits()
        strategy = self.changes.reduce_strategy(self._device.name)
        reduce(self._rows, "max", 1, out=self._row_maxima, strategy=strategy)
        with self._open_queue() as queue:
            row = int(self._device.read(queue, self._row_maxima).argmax())
            place = int(self._device.read(queue, self._rows[row : row + 1, :]).argmax())
        return row * LOGITS_A_ROW + place

    def continuation(self, max_tokens: int) -> Iterator[int]:
        """Greedy decoding: feed the best token, again and again, until one that ends it."""
        for _ in range(max_tokens):
            if (token := self.best_token()) in self.model.stops:
                return
            self.feed([token])
            yield token
