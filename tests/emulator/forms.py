"""Every form of instruction that the emulator supports.

In a form, `<s32` stands for a register that is loaded with an operand of that type, and `>s32` for
one whose result is kept. `%mine` is 32 bytes of global memory for the thread, and `%ours` its 96
bytes of shared memory; `%warp` is where its warp's begin.
"""

import itertools
import re
from functools import cache

from tests.emulator.operands import width_of

INTEGERS = [f"{sign}{bits}" for sign in "su" for bits in (16, 32, 64)]
BITS, WORDS, MODES = ["b16", "b32", "b64"], ["s32", "u32"], ["rn", "rz", "rm", "rp"]


def each(template, **choices):
    for values in itertools.product(*choices.values()):
        yield template.format(**dict(zip(choices, values, strict=True)))


def optional(*modifiers):
    return ["", *(f".{name}" for name in modifiers)]


def braces(operand, count):
    return "{" + ", ".join([operand] * count) + "}"


def _integer_forms():
    yield from each(
        "{op}.{t} >{t}, <{t}, <{t};",
        op=["add", "sub", "mul.lo", "mul.hi", "div", "rem", "min", "max"],
        t=INTEGERS,
    )
    yield from each("{op}.{t} >{t}, <{t}, <{t}, <{t};", op=["mad.lo", "mad.hi", "sad"], t=INTEGERS)
    yield from each("{op}.{t} >{t}, <{t};", op=["abs", "neg"], t=INTEGERS[:3])
    for sign, bits in itertools.product("su", (16, 32)):
        narrow, wide = f"{sign}{bits}", f"{sign}{2 * bits}"
        yield f"mul.wide.{narrow} >{wide}, <{narrow}, <{narrow};"
        yield f"mad.wide.{narrow} >{wide}, <{narrow}, <{narrow}, <{wide};"
    yield from each("{op}.sat.s32 >s32, <s32, <s32;", op=["add", "sub"])
    yield from each("{op}.hi.sat.s32 >s32, <s32, <s32, <s32;", op=["mad", "mad24"])
    yield from each("mul24.{p}.{t} >{t}, <{t}, <{t};", p=["lo", "hi"], t=WORDS)
    yield from each("mad24.{p}.{t} >{t}, <{t}, <{t}, <{t};", p=["lo", "hi"], t=WORDS)
    long = [*WORDS, "s64", "u64"]
    yield from each(
        "{op}.cc.{t} >{t}, <{t}, <{t}; {op}c.cc.{t} >{t}, <{t}, <{t}; {op}c.{t} >{t}, 0, 0;",
        op=["add", "sub"],
        t=long,
    )
    yield from each(
        "mad.{p}.cc.{t} >{t}, <{t}, <{t}, <{t}; madc.{p}.cc.{t} >{t}, <{t}, <{t}, <{t}; "
        "addc.{t} >{t}, 0, 0;",
        p=["lo", "hi"],
        t=long,
    )
    yield from each(
        "{op}.{a}.{b} >b32, <b32, <b32, <b32;", op=["dp4a", "dp2a.lo", "dp2a.hi"], a=WORDS, b=WORDS
    )


def _bit_forms():
    yield from each("{op}.{t} >{t}, <{t}, <{t};", op=["and", "or", "xor"], t=["pred", *BITS])
    yield from each("{op}.{t} >{t}, <{t};", op=["not", "mov"], t=["pred", *BITS])
    yield from each("cnot.{t} >{t}, <{t};", t=BITS)
    yield from each("shl.{t} >{t}, <{t}, <count;", t=BITS)
    yield from each("shr.{t} >{t}, <{t}, <count;", t=BITS + INTEGERS)
    yield from each("shf.{d}.{m}.b32 >b32, <b32, <b32, <count;", d="lr", m=["clamp", "wrap"])
    yield from each(
        "lop3.b32 >b32, <b32, <b32, <b32, {table};", table=[0, 0x1A, 0x80, 0x96, 0xCA, 0xE8, 0xFF]
    )
    yield from each(
        "prmt.b32{m} >b32, <b32, <b32, <b32;", m=optional("f4e", "b4e", "rc8", "ecl", "ecr", "rc16")
    )
    yield from each("{op}.{t} >u32, <{t};", op=["popc", "clz"], t=BITS[1:])
    yield from each("brev.{t} >{t}, <{t};", t=BITS[1:])
    yield from each("bfind{m}.{t} >u32, <{t};", m=optional("shiftamt"), t=[*WORDS, "s64", "u64"])
    yield from each("bfe.{t} >{t}, <{t}, <byte, <byte;", t=[*WORDS, "s64", "u64"])
    yield from each("bfi.{t} >{t}, <{t}, <{t}, <byte, <byte;", t=BITS[1:])
    yield from each("bmsk.{m}.b32 >b32, <count, <count;", m=["clamp", "wrap"])
    yield from each("szext.{m}.{t} >{t}, <{t}, <count;", m=["clamp", "wrap"], t=WORDS)
    yield "fns.b32 >b32, <b32, <lane, <step;"
    for whole, part, count in ("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4):
        yield f"mov.{whole} >{whole}, {braces('<' + part, count)};"
        yield f"mov.{whole} {braces('>' + part, count)}, <{whole};"
    specials = ["laneid", "tid.x", "ntid.x", "ctaid.x", "nctaid.x"]
    specials += each("lanemask_{x}", x=["eq", "le", "lt", "ge", "gt"])
    yield from each("mov.u32 >u32, %{name};", name=specials)


def _float_forms():
    single = [*each("{m}{f}", m=optional(*MODES), f=optional("ftz"))]
    two, three = ">{t}, <{t}, <{t};", ">{t}, <{t}, <{t}, <{t};"
    yield from each(
        "{op}{m}{s}.{t} " + two, op=["add", "sub", "mul"], m=single, s=optional("sat"), t=["f32"]
    )
    yield from each(
        "{op}{m}{s}.{t} " + three, op=["fma", "mad"], m=single[2:], s=optional("sat"), t=["f32"]
    )
    yield from each("div{m}.{t} " + two, m=single[2:], t=["f32"])
    yield from each("{op}{m}.f32 >f32, <f32;", op=["rcp", "sqrt"], m=single[2:])
    yield from each("{op}.{m}.{t} " + two, op=["add", "sub", "mul", "div"], m=MODES, t=["f64"])
    yield from each("{op}.{m}.{t} " + three, op=["fma", "mad"], m=MODES, t=["f64"])
    yield from each("{op}.{m}.f64 >f64, <f64;", op=["rcp", "sqrt"], m=MODES)
    halves, brains = ["f16", "f16x2"], ["bf16", "bf16x2"]
    yield from each(
        "{op}{f}{s}.{t} " + two,
        op=["add", "sub", "mul"],
        f=optional("ftz"),
        s=optional("sat"),
        t=halves,
    )
    yield from each(
        "fma.rn{f}{s}.{t} " + three, f=optional("ftz"), s=optional("sat", "relu"), t=halves
    )
    yield from each("fma.rn{s}.{t} " + three, s=optional("relu"), t=brains)
    flushing = [*each("{f}.{t}", f=optional("ftz"), t=["f32", *halves]), *each(".{t}", t=brains)]
    for form in *flushing, ".f64":
        kind = form.rpartition(".")[2]
        yield from each(f"{{op}}{form} >{kind}, <{kind};", op=["abs", "neg"])
        with_nan = [form] if kind == "f64" else [form, form.replace(f".{kind}", f".NaN.{kind}")]
        yield from each(f"{{op}}{{f}} >{kind}, <{kind}, <{kind};", op=["min", "max"], f=with_nan)
    yield from each("copysign.{t} " + two, t=["f32", "f64"])
    yield from each(
        "testp.{x}.{t} >pred, <{t};",
        x=["finite", "infinite", "number", "notanumber", "normal", "subnormal"],
        t=["f32", "f64"],
    )


def _comparison_forms():
    orders = ["eq", "ne", "lt", "le", "gt", "ge"]
    of_floats = [*orders, *(f"{x}u" for x in orders), "num", "nan"]
    yield from each("setp.{c}.{t} >pred, <{t}, <{t};", c=orders, t=INTEGERS)
    yield from each("setp.{c}.{t} >pred, <{t}, <{t};", c=["lo", "ls", "hi", "hs"], t=INTEGERS[3:])
    yield from each("setp.{c}.{t} >pred, <{t}, <{t};", c=["eq", "ne"], t=BITS)
    yield from each("setp.{c}.{t} >pred, <{t}, <{t};", c=of_floats, t=["f16", "f32", "f64"])
    yield from each("setp.{c}.ftz.{t} >pred, <{t}, <{t};", c=of_floats, t=["f16", "f32"])
    yield from each("setp.{c}.f16x2 >pred|>pred, <f16x2, <f16x2;", c=of_floats)
    yield from each(
        "setp.lt.{x}.{t} >pred|>pred, <{t}, <{t}, {n}<pred;",
        x=["and", "or", "xor"],
        t=["s32", "f32", "f16x2"],
        n=["", "!"],
    )
    yield from each(
        "set.{c}.{d}.{t} >{d}, <{t}, <{t};",
        c=["lt", "ne"],
        d=[*WORDS, "f32", "f16"],
        t=[*INTEGERS, "f32", "f64"],
    )
    yield from each("set.{c}.{d}.f16 >{d}, <f16, <f16;", c=["lt", "neu"], d=["f16", "u16", "s32"])
    yield from each("set.{c}.{d}.f16x2 >{d}, <f16x2, <f16x2;", c=["lt", "neu"], d=["f16x2", "u32"])
    yield "set.ge.and.ftz.u32.f32 >u32, <f32, <f32, <pred;"
    yield from each("selp.{t} >{t}, <{t}, <{t}, <pred;", t=[*BITS, *INTEGERS, "f32", "f64"])
    yield from each("slct.{t}.{c} >{t}, <{t}, <{t}, <{c};", t=[*BITS, "f32"], c=["s32", "f32"])
    yield "slct.ftz.b32.f32 >b32, <b32, <b32, <f32;"


def _values_of(kind):
    half = 1 << width_of(kind) - 1
    return range(-half, half) if kind[0] == "s" else range(2 * half)


def _conversion_forms():
    whole, floats = ["s8", "u8", *INTEGERS], ["f16", "f32", "f64"]
    to_whole = [f"{mode}i" for mode in MODES]
    yield from each("cvt.{d}.{a} >{d}, <{a};", d=whole, a=whole)
    for to, of in itertools.product(whole, whole):
        if _values_of(to).start > _values_of(of).start or _values_of(to).stop < _values_of(of).stop:
            yield f"cvt.sat.{to}.{of} >{to}, <{of};"
    yield from each("cvt.{m}.{d}.{a} >{d}, <{a};", m=MODES, d=floats, a=whole)
    yield from each("cvt.{m}.{d}.{a} >{d}, <{a};", m=to_whole, d=whole, a=floats)
    yield from each("cvt.{m}.ftz.{d}.f32 >{d}, <f32;", m=to_whole, d=["s32", "u64", "f32"])
    yield from each("cvt.{m}.{t}.{t} >{t}, <{t};", m=to_whole, t=floats)
    for narrow, wide in itertools.combinations(floats, 2):
        flushes = optional("ftz") if "f32" in (narrow, wide) else [""]
        extras = [*each("{f}{s}", f=flushes, s=optional("sat"))]
        yield from each(f"cvt{{x}}.{wide}.{narrow} >{wide}, <{narrow};", x=extras)
        yield from each(f"cvt.{{m}}{{x}}.{narrow}.{wide} >{narrow}, <{wide};", m=MODES, x=extras)
    yield from each("cvt{x}.f32.f32 >f32, <f32;", x=[".ftz", ".sat", ".ftz.sat"])
    yield from each(
        "cvt.{m}{r}.{d}.f32 >{d}, <f32;", m=MODES[:2], r=optional("relu"), d=["f16", "bf16"]
    )
    yield from each(
        "cvt.{m}{r}.{d}.f32 >{d}, <f32, <f32;",
        m=MODES[:2],
        r=optional("relu"),
        d=["f16x2", "bf16x2"],
    )
    yield from ["cvt.f32.bf16 >f32, <bf16;", "cvt.rna.tf32.f32 >b32, <f32;"]
    yield from each("cvt.pack.sat.{t}.s32 >b32, <s32, <s32;", t=["u16", "s16"])
    yield from each(
        "cvt.pack.sat.{t}.s32.b32 >b32, <s32, <s32, <b32;", t=["u8", "s8", "u4", "s4", "u2", "s2"]
    )


def _video_forms():
    names = ["vadd", "vsub", "vabsdiff", "vmin", "vmax"]
    types, sat = [*each("{d}.{a}.{b}", d=WORDS, a=WORDS, b=WORDS)], optional("sat")
    orders = ["eq", "ne", "lt", "le", "gt", "ge"]
    signed = [*types[:4], *(f"{x}.sat" for x in types[:4])]
    yield from each("{op}.{t} >b32, <b32{x}, <b32;", op=names, t=signed + types[4:], x=["", ".b2"])
    yield from each(
        "{op}.{t} >b32, <b32.h1, <b32.b0, <b32;",
        op=names,
        t=["u32.u32.u32.add", *each("s32.s32.s32{s}.{then}", s=sat, then=["add", "min", "max"])],
    )
    shifts = ["vshr.s32.s32.u32.sat", *each("{op}.{t}.{t}.u32", op=["vshl", "vshr"], t=WORDS)]
    yield from each("{op}.{m} >b32, <b32.h0, <count;", op=shifts, m=["clamp", "wrap"])
    yield from each("vset.{a}.{b}.{c} >b32, <b32, <b32.h0;", a=WORDS, b=WORDS, c=orders)
    yield from each(
        "vmad.s32.s32.s32{p}{s}{x} >b32, <b32.h0, <b32, <b32;",
        p=optional("po"),
        s=sat,
        x=optional("shr7", "shr15"),
    )
    yield from each("vmad.u32.u32.u32{p} >b32, <b32.h0, <b32, <b32;", p=optional("po"))
    yield from each(
        "vmad.s32.s32.s32{s} >b32, {x};",
        s=sat,
        x=["-<b32, <b32.b1, <b32", "<b32.h1, <b32.h0, -<b32"],
    )
    yield from each(
        "{op}{n}.{t}{s} >b32, <b32, <b32, <b32;",
        op=[*names, "vavrg"],
        n="24",
        t=types,
        s=optional("sat", "add"),
    )
    yield from each(
        "vset{n}.{t}.{t}.{c}{s} >b32, <b32, <b32, <b32;",
        n="24",
        t=WORDS,
        c=orders,
        s=optional("add"),
    )
    yield from [
        "vadd4.s32.s32.u32.sat >b32.b20, <b32.b7104, <b32.b2266, <b32;",
        "vmin2.s32.s32.s32.add >b32.h1, <b32.h03, <b32.h21, <b32;",
    ]


def _warp_forms():
    for mode in "up", "down", "bfly", "idx":
        for width in 32, 8:
            bounds = (32 - width) << 8 | (0 if mode == "up" else 31)
            yield f"shfl.sync.{mode}.b32 >b32|>pred, <b32, <count, {bounds}, -1;"
        yield f"shfl.sync.{mode}.b32 >b32|>pred, <b32, <b32, <b32, -1;"
    for mask in "-1", "%half":
        yield from each(
            f"vote.sync.{{m}}.pred >pred, {{n}}<rare, {mask};", m=["any", "all", "uni"], n=["", "!"]
        )
        yield f"vote.sync.ballot.b32 >b32, <pred, {mask};"
        yield from each(f"match.any.sync.{{t}} >b32, <{{t}}, {mask};", t=["b32", "b64"])
        yield from each(f"match.all.sync.{{t}} >b32|>pred, <{{t}}, {mask};", t=["b32", "b64"])
        yield from each(
            f"redux.sync.{{op}}.{{t}} >b32, <b32, {mask};", op=["add", "min", "max"], t=WORDS
        )
        yield from each(f"redux.sync.{{op}}.b32 >b32, <b32, {mask};", op=["and", "or", "xor"])
    yield "bar.warp.sync -1; activemask.b32 >b32;"
    yield from [
        "bar.red.popc.u32 >u32, 0, <pred;",
        "bar.red.and.pred >pred, 0, !<rare;",
        "barrier.red.or.pred >pred, 0, <rare;",
    ]


def _load_and_store_forms():
    for space, at in (".global", "%mine"), (".shared", "%ours"), ("", "%mine"), (".local", "own"):
        fill = f"st{space}.v2.b64 [{at}], {{<b64, <b64}};"
        read = f"ld{space}.v2.b64 {{>b64, >b64}}, [{at}];"
        for kind, count in itertools.product(["s8", "u8", "s16", "f32", "u64"], [1, 2, 4]):
            if (kind, count) != ("u64", 4):
                name = f"{space}.v{count}.{kind}" if count > 1 else f"{space}.{kind}"
                result = ">s64" if kind == "s8" else f">{kind}"
                yield f"{fill} ld{name} {braces(result, count)}, [{at}];"
                yield f"{fill} st{name} [{at}], {braces(f'<{kind}', count)}; {read}"


def _atomic_forms():
    updates = [
        *each("{op}.{t}", op=["and", "or", "xor", "exch"], t=BITS[1:]), *each("cas.{t}", t=BITS),
        *each("{op}.{t}", op=["min", "max"], t=[*WORDS, "s64", "u64"]), "inc.u32", "dec.u32",
        *each("add.{t}", t=[*WORDS, "u64", "f32", "f64", "noftz.f16", "noftz.f16x2"]),
    ]  # fmt: skip
    for space, at in ("global", "%mine"), ("shared", "%ours"):
        for update in updates:
            kind = update.rpartition(".")[2]
            fill = f"st.{space}.b{width_of(kind)} [{at}], <{kind};"
            read = f"ld.{space}.b{width_of(kind)} >{kind}, [{at}];"
            given = f"<{kind}, <{kind}" if update.startswith("cas") else f"<{kind}"
            yield f"{fill} atom.{space}.{update} >{kind}, [{at}], {given}; {read}"
            if not update.startswith(("cas", "exch")):
                yield f"{fill} red.{space}.{update} [{at}], {given}; {read}"


def _memory_forms():
    yield from _load_and_store_forms()
    yield from _atomic_forms()
    fill = "st.global.v2.b64 [%mine], {<b64, <b64}; st.shared.v2.b64 [%ours], {<b64, <b64};"
    read = "cp.async.commit_group; cp.async.wait_group 0; ld.shared.v2.b64 {>b64, >b64}, [%ours];"
    for copy in (
        *each("ca.shared.global [%ours], [%mine], {x}", x=["4", "8, 3"]),
        *each("cg.shared.global [%ours], [%mine], 16{x}", x=["", ", 0", ", 10", ", <pred"]),
    ):
        yield f"{fill} membar.gl; cp.async.{copy}; {read}"
    yield from each(
        "cvt.u64.u32 %wide, %ours; cvta.shared.u64 %wide, %wide; isspacep.{s} >pred, %wide; "
        "isspacep.{s} >pred, %mine;",
        s=["global", "shared", "local"],
    )


_BYTE_PRODUCTS = [*each("{s}s32.{x}.s32", s=["", "satfinite."], x=["s8.s8", "u8.s8"])]
_MMA = [
    (["m16n8k8", "m16n8k16"], ["f32.f16.f16.f32", "f16.f16.f16.f16", "f32.bf16.bf16.f32"]),
    (["m16n8k4", "m16n8k8"], ["f32.tf32.tf32.f32"]),
    (["m8n8k4"], ["f64.f64.f64.f64"]),
    (["m8n8k16", "m16n8k16", "m16n8k32"], _BYTE_PRODUCTS),
    (["m8n8k32", "m16n8k32", "m16n8k64"], ["s32.s4.u4.s32"]),
]
_WMMA = [
    (["m16n16k16", "m32n8k16", "m8n32k16"], ["f16.f32", "f16.f16", "bf16.f32", "s8.s32"]),
    (["m16n16k8"], ["tf32.f32"]),
    (["m8n8k4"], ["f64.f64"]),
]
# For each type, the operand whose words hold small whole numbers of it. Any bits do for integers.
_WHOLE_NUMBERS = {
    "f16": "wholef16x2", "bf16": "wholebf16x2", "tf32": "wholef32", "f32": "wholef32",
    "f64": "wholef64",
}  # fmt: skip


def _tensor_forms():
    """Sums of small whole numbers are exact, so these show the layouts bit for bit."""
    fill = " ".join(f"st.shared.v4.b32 [%ours+{16 * i}], {braces('<b32', 4)};" for i in range(6))
    for count, transposed in itertools.product([1, 2, 4], optional("trans")):
        load = f"ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        yield f"{fill} bar.warp.sync -1; {load} {braces('>b32', count)}, [%ours+16];"
    yield "movmatrix.sync.aligned.m8n8.trans.b16 >b32, <b32;"
    for shapes, types in _MMA:
        for shape, kinds in itertools.product(shapes, types):
            yield _mma(shape, kinds)
    for shapes, types in _WMMA:
        for shape, kinds, orders in itertools.product(shapes, types, ["row col", "col row"]):
            yield _wmma(shape, kinds, orders)


def _fragment(sign, kind, values):
    count = values * width_of(kind) // 32 // max(32, width_of(kind))
    return braces(sign + _WHOLE_NUMBERS.get(kind, "b32"), count)


def _mma(shape, kinds):
    (m, n, k), (d, a, b, c) = map(int, re.findall(r"\d+", shape)), kinds.split(".")[-4:]
    given = _fragment("<", a, m * k), _fragment("<", b, n * k), _fragment("<", c, m * n)
    operands = ", ".join([_fragment(">", d, m * n), *given])
    return f"mma.sync.aligned.{shape}.row.col.{kinds} {operands};"


def _wmma(shape, kinds, orders):
    """Its fragments' layout is not defined, so it goes from shared memory to shared memory."""
    m, n, k = map(int, re.findall(r"\d+", shape))
    (kind, total), (order, b_order) = kinds.split("."), orders.split()
    matrices = [("a", kind, order, m, k), ("b", kind, b_order, k, n), ("c", total, order, m, n)]
    lines, registers = [], {}
    for place, (role, of, its_order, rows, columns) in enumerate(matrices):
        word, start = _WHOLE_NUMBERS.get(of, "b32"), 1024 * place
        bits = width_of(word)
        for offset in range(start, start + 32, bits // 8):
            lines.append("mad.lo.u32 %at, %lane, 32, %warp;")
            lines.append(f"st.shared.b{bits} [%at+{offset}], <{word};")
        count = 8 if of == "f16" and role != "c" else rows * columns * width_of(of) // 32 // bits
        registers[role] = "{" + ", ".join(f"%{role}{i}" for i in range(count)) + "}"
        stride = max(columns if its_order == "row" else rows, 128 // width_of(of))
        lines += [
            f".reg .{of if of in ('f32', 'f64') else 'b32'} %{role}<8>; bar.warp.sync -1;",
            f"wmma.load.{role}.sync.aligned.{its_order}.{shape}.shared.{of}",
            f"{registers[role]}, [%warp+{start}], {stride};",
        ]
    types = f"{total}.{total}" if kind == "f16" else f"{total}.{kind}.{kind}.{total}"
    lines += [
        f"wmma.mma.sync.aligned.{order}.{b_order}.{shape}.{types}",
        f"{registers['c']}, {', '.join(registers.values())};",
        f"wmma.store.d.sync.aligned.{order}.{shape}.shared.{total}",
        f"[%warp+2048], {registers['c']}, {stride}; bar.warp.sync -1;",
        *(f"ld.shared.b64 >b64, [%at+{2048 + 8 * i}];" for i in range(4)),
    ]
    return " ".join(lines)


# The manual's bound for each approximation: relative, and absolute.
_BOUNDS = [
    ("{op}.approx{f}.f32 >f32, <f32;", ["rcp", "sqrt"], 2**-23, 2**-149),
    ("{op}.approx{f}.f32 >f32, <f32;", ["rsqrt"], 2**-22.9, 0),
    ("{op}.approx{f}.f32 >f32, <f32;", ["ex2"], 2**-22, 2**-148),
    ("{op}.approx{f}.f32 >f32, <f32;", ["lg2"], 2**-22, 2**-22),
    ("{op}.approx{f}.f32 >f32, <angle;", ["sin", "cos"], 0, 2**-20.5),
    ("div.{op}{f}.f32 >f32, <f32, <f32;", ["approx", "full"], 2**-22, 2**-148),
    ("{op}.approx.f32 >f32, <f32;", ["tanh"], 2**-11, 0),
    ("{op}.approx.{h} >{h}, <{h};", ["ex2"], 2**-9.9, 2**-24),
    ("{op}.approx.{h} >{h}, <{h};", ["tanh"], 0, 2**-10.987),
    ("{op}.f64 >f64, <f64;", ["rcp.approx.ftz", "rsqrt.approx.ftz", "rsqrt.approx"], 2**-19, 0),
]
APPROXIMATE = {
    form: (relative, absolute)
    for template, opcodes, relative, absolute in _BOUNDS
    for form in each(template, op=opcodes, f=optional("ftz"), h=["f16", "f16x2"])
}


@cache
def families():
    makers = {
        "integer": _integer_forms,
        "bit": _bit_forms,
        "float": _float_forms,
        "comparison": _comparison_forms,
        "conversion": _conversion_forms,
        "video": _video_forms,
        "warp": _warp_forms,
        "memory": _memory_forms,
        "tensor": _tensor_forms,
        "approximate": APPROXIMATE.keys,
    }
    return {name: [*dict.fromkeys(make())] for name, make in makers.items()}
