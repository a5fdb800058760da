"""NVRTC has no host headers. Pasted kernels include these, so each has a stand-in."""

PRELUDE = "prelude.h"  # which every text includes
_STD = "namespace cuda { namespace std {} } namespace std { using namespace cuda::std; }\n"
_INTEGERS = "".join(
    f"using cuda::std::{u}int{bits}_t;" for u in ("", "u") for bits in (8, 16, 32, 64, "ptr")
)
_C_HEADERS = {
    "stdint": f"#include <cuda/std/cstdint>\n{_STD}{_INTEGERS}",
    "float": "#include <cuda/std/cfloat>",
    "limits": "#include <cuda/std/climits>",
    "math": "#ifndef INFINITY\n#define INFINITY __int_as_float(0x7f800000)\n#endif\n"
    "#ifndef NAN\n#define NAN __int_as_float(0x7fffffff)\n#endif",
    **dict.fromkeys(["stdio", "stdlib", "stddef", "assert"], ""),
}
HEADERS = {name: text for core, text in _C_HEADERS.items() for name in (f"c{core}", f"{core}.h")}
HEADERS |= {
    name: f"#include <cuda/std/{name}>\n{_STD}" for name in ("limits", "type_traits", "utility")
}
HEADERS |= {"cuda.h": "", PRELUDE: "#include <math.h>"}
