"""Every op of a graph. A new one is a file in this folder, and its name in `FILES`."""

from importlib import import_module

from companion.kernels.nn.calls import Kernel, Op

FILES = (
    "elementwise",
    "rms_norm",
    "matmul",
    "ssm_conv",
    "rope",
    "set_rows",
    "get_rows",
    "attention",
)

_MODULES = [import_module(f"{__name__}.{name}") for name in FILES]
OPS: dict[str, Op] = {op.name: op for module in _MODULES for op in module.OPS}
KERNELS = [*{x: 0 for module in _MODULES for x in vars(module).values() if isinstance(x, Kernel)}]
