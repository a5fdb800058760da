"""Every form of instruction that the emulator supports, with edge and random operands for each.

In a form, `<s32` stands for a register that is loaded with an operand of that type, and `>s32` for
one whose result is kept. `%mine` is 32 bytes of global memory for the thread, and `%ours` its 96
bytes of shared memory; `%warp` is where its warp's begin.
"""

import hashlib
import itertools
import re
from functools import cache

import ml_dtypes
import numpy as np

BLOCKS, THREADS = 8, 128
LANES = BLOCKS * THREADS
INTEGERS = [f"{sign}{bits}" for sign in "su" for bits in (16, 32, 64)]
BITS, WORDS, MODES = ["b16", "b32", "b64"], ["s32", "u32"], ["rn", "rz", "rm", "rp"]
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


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
        "mad.{p}.cc.{t} >{t}, <{t}, <{t}, <{t}; madc.{p}.cc.{t} >{t}, <{t}, <{t}, <{t}; addc.{t} >{t}, 0, 0;",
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
    specials = [
        "laneid",
        "tid.x",
        "ntid.x",
        "ctaid.x",
        "nctaid.x",
        *each("lanemask_{x}", x=["eq", "le", "lt", "ge", "gt"]),
    ]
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
        with_nan = [form, form.replace(f".{kind}", f".NaN.{kind}")][: 1 + (kind != "f64")]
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


def _conversion_forms():
    whole, floats, to_whole = (
        ["s8", "u8", *INTEGERS],
        ["f16", "f32", "f64"],
        [f"{x}i" for x in MODES],
    )
    yield from each("cvt.{d}.{a} >{d}, <{a};", d=whole, a=whole)
    for to, of in itertools.product(whole, whole):
        (to_range, of_range) = (
            np.iinfo(f"{x[0].replace('s', 'i')}{int(x[1:]) // 8}") for x in (to, of)
        )
        if to_range.min > of_range.min or to_range.max < of_range.max:
            yield f"cvt.sat.{to}.{of} >{to}, <{of};"
    yield from each("cvt.{m}.{d}.{a} >{d}, <{a};", m=MODES, d=floats, a=whole)
    yield from each("cvt.{m}.{d}.{a} >{d}, <{a};", m=to_whole, d=whole, a=floats)
    yield from each("cvt.{m}.ftz.{d}.f32 >{d}, <f32;", m=to_whole, d=["s32", "u64", "f32"])
    yield from each("cvt.{m}.{t}.{t} >{t}, <{t};", m=to_whole, t=floats)
    for narrow, wide in itertools.combinations(floats, 2):
        extras = [
            *each("{f}{s}", f=optional("ftz")[: 1 + ("f32" in (narrow, wide))], s=optional("sat"))
        ]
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
    names, types = (
        ["vadd", "vsub", "vabsdiff", "vmin", "vmax"],
        [*each("{d}.{a}.{b}", d=WORDS, a=WORDS, b=WORDS)],
    )
    sat, alike, orders = (
        optional("sat"),
        ["s32.s32.s32", "u32.u32.u32"],
        ["eq", "ne", "lt", "le", "gt", "ge"],
    )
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
        "vmad.{t}{p}{s}{x} >b32, <b32.h0, <b32, <b32;",
        t=alike[:1],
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
            yield f"shfl.sync.{mode}.b32 >b32|>pred, <b32, <count, {(32 - width) << 8 | 31 * (mode != 'up')}, -1;"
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


def _memory_forms():
    for space, at in (".global", "%mine"), (".shared", "%ours"), ("", "%mine"), (".local", "own"):
        filled = f"st{space}.v2.b64 [{at}], {{<b64, <b64}};"
        for kind, count in itertools.product(["s8", "u8", "s16", "f32", "u64"], [1, 2, 4]):
            if (kind, count) != ("u64", 4):
                name = f"{space}{f'.v{count}' * (count > 1)}.{kind}"
                yield f"{filled} ld{name} {braces('>' + ('s64' if kind == 's8' else kind), count)}, [{at}];"
                yield f"{filled} st{name} [{at}], {braces('<' + kind, count)}; ld{space}.v2.b64 {{>b64, >b64}}, [{at}];"
    updates = [
        *each("{op}.{t}", op=["and", "or", "xor", "exch"], t=BITS[1:]), *each("cas.{t}", t=BITS),
        *each("{op}.{t}", op=["min", "max"], t=[*WORDS, "s64", "u64"]), "inc.u32", "dec.u32",
        *each("add.{t}", t=[*WORDS, "u64", "f32", "f64", "noftz.f16", "noftz.f16x2"]),
    ]  # fmt: skip
    for (space, at), update in itertools.product(
        [("global", "%mine"), ("shared", "%ours")], updates
    ):
        kind = update.rpartition(".")[2]
        held, swap = f"b{width_of(kind)}", f", <{kind}" * update.startswith("cas")
        around = f"st.{space}.{held} [{at}], <{kind}; {{}} ld.{space}.{held} >{kind}, [{at}];"
        yield around.format(f"atom.{space}.{update} >{kind}, [{at}], <{kind}{swap};")
        if not update.startswith(("cas", "exch")):
            yield around.format(f"red.{space}.{update} [{at}], <{kind};")
    before = (
        "st.global.v2.b64 [%mine], {<b64, <b64}; st.shared.v2.b64 [%ours], {<b64, <b64}; membar.gl;"
    )
    for copy in (
        "ca.shared.global [%ours], [%mine], 4",
        "ca.shared.global [%ours], [%mine], 8, 3",
        *each("cg.shared.global [%ours], [%mine], 16{x}", x=["", ", 0", ", 10", ", <pred"]),
    ):
        yield f"{before} cp.async.{copy}; cp.async.commit_group; cp.async.wait_group 0; ld.shared.v2.b64 {{>b64, >b64}}, [%ours];"
    yield from each(
        "cvt.u64.u32 %wide, %ours; cvta.shared.u64 %wide, %wide; isspacep.{s} >pred, %wide; isspacep.{s} >pred, %mine;",
        s=["global", "shared", "local"],
    )


def _tensor_forms():
    """Sums of small whole numbers are exact, so these show the layouts bit for bit."""
    stores = (f"st.shared.v4.b32 [%ours+{16 * i}], {braces('<b32', 4)};" for i in range(6))
    filled = " ".join(stores) + " bar.warp.sync -1;"
    for count, transposed in itertools.product([1, 2, 4], optional("trans")):
        yield f"{filled} ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16 {braces('>b32', count)}, [%ours+16];"
    yield "movmatrix.sync.aligned.m8n8.trans.b16 >b32, <b32;"
    products = [
        *itertools.product(["m16n8k8", "m16n8k16"], ["f32.f16.f16.f32", "f16.f16.f16.f16", "f32.bf16.bf16.f32"]),
        *itertools.product(["m16n8k4", "m16n8k8"], ["f32.tf32.tf32.f32"]), ("m8n8k4", "f64.f64.f64.f64"),
        *itertools.product(["m8n8k16", "m16n8k16", "m16n8k32"], each("{s}s32.{x}.s32", s=["", "satfinite."], x=["s8.s8", "u8.s8"])),
        *itertools.product(["m8n8k32", "m16n8k32", "m16n8k64"], ["s32.s4.u4.s32"]),
    ]  # fmt: skip
    for shape, kinds in products:
        (m, n, k), (d, a, b, c) = map(int, re.findall(r"\d+", shape)), kinds.split(".")[-4:]
        parts = [("<", a, m * k), ("<", b, n * k), ("<", c, m * n)]
        fragments = [_fragment(">", d, m * n), *itertools.starmap(_fragment, parts)]
        yield f"mma.sync.aligned.{shape}.row.col.{kinds} {', '.join(fragments)};"
    cases = [
        *itertools.product(["m16n16k16", "m32n8k16", "m8n32k16"], [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("s8", "s32")]),
        ("m16n16k8", ("tf32", "f32")), ("m8n8k4", ("f64", "f64")),
    ]  # fmt: skip
    for (shape, (kind, total)), orders in itertools.product(cases, ["row col row", "col row col"]):
        yield _wmma(shape, kind, total, *orders.split())


def _whole_numbers(kind):
    """The operand whose words hold small whole numbers of that type."""
    return {
        "f16": "wholef16x2",
        "bf16": "wholebf16x2",
        "tf32": "wholef32",
        "f32": "wholef32",
        "f64": "wholef64",
    }.get(kind, "b32")


def _fragment(sign, kind, values):
    count = values * width_of(kind) // 32 // max(32, width_of(kind))
    return braces(sign + _whole_numbers(kind), count)


def _wmma(shape, kind, total, a_order, b_order, c_order):
    """Its fragments' layout is not defined, so it goes from shared memory to shared memory."""
    m, n, k = map(int, re.findall(r"\d+", shape))
    lines, registers = [], {}
    matrices = [("a", kind, a_order, m, k), ("b", kind, b_order, k, n), ("c", total, c_order, m, n)]
    for place, (role, of, order, rows, columns) in enumerate(matrices):
        word = _whole_numbers(of)
        for i in range(256 // width_of(word)):
            lines.append(
                f"mad.lo.u32 %at, %lane, 32, %warp; st.shared.b{width_of(word)} [%at+{1024 * place + i * width_of(word) // 8}], <{word};"
            )
        count = (
            8
            if of == "f16" and role != "c"
            else rows * columns * width_of(of) // 32 // width_of(word)
        )
        registers[role] = "{" + ", ".join(f"%{role}{i}" for i in range(count)) + "}"
        stride = max(columns if order == "row" else rows, 128 // width_of(of))
        held = "f64" if of == "f64" else "f32" if of == "f32" else "b32"
        lines.append(f".reg .{held} %{role}<8>; bar.warp.sync -1;")
        lines.append(
            f"wmma.load.{role}.sync.aligned.{order}.{shape}.shared.{of} {registers[role]}, [%warp+{1024 * place}], {stride};"
        )
    kinds = f"{total}.{total}" if kind == "f16" else f"{total}.{kind}.{kind}.{total}"
    lines.append(
        f"wmma.mma.sync.aligned.{a_order}.{b_order}.{shape}.{kinds} {registers['c']}, {', '.join(registers.values())};"
    )
    lines.append(
        f"wmma.store.d.sync.aligned.{c_order}.{shape}.shared.{total} [%warp+2048], {registers['c']}, {stride}; bar.warp.sync -1;"
    )
    return " ".join([*lines, *(f"ld.shared.b64 >b64, [%at+{2048 + 8 * i}];" for i in range(4))])


# The manual's bound for each approximation: relative, and absolute.
APPROXIMATE = {
    **dict.fromkeys(each("{op}.approx{f}.f32 >f32, <f32;", op=["rcp", "sqrt"], f=optional("ftz")), (2**-23, 2**-149)),
    **dict.fromkeys(each("rsqrt.approx{f}.f32 >f32, <f32;", f=optional("ftz")), (2**-22.9, 0)),
    **dict.fromkeys(each("ex2.approx{f}.f32 >f32, <f32;", f=optional("ftz")), (2**-22, 2**-148)),
    **dict.fromkeys(each("lg2.approx{f}.f32 >f32, <f32;", f=optional("ftz")), (2**-22, 2**-22)),
    **dict.fromkeys(each("{op}.approx{f}.f32 >f32, <angle;", op=["sin", "cos"], f=optional("ftz")), (0, 2**-20.5)),
    **dict.fromkeys(each("div.{m}{f}.f32 >f32, <f32, <f32;", m=["approx", "full"], f=optional("ftz")), (2**-22, 2**-148)),
    "tanh.approx.f32 >f32, <f32;": (2**-11, 0),
    **dict.fromkeys(each("ex2.approx.{t} >{t}, <{t};", t=["f16", "f16x2"]), (2**-9.9, 2**-24)),
    **dict.fromkeys(each("tanh.approx.{t} >{t}, <{t};", t=["f16", "f16x2"]), (0, 2**-10.987)),
    **dict.fromkeys(each("{op}.f64 >f64, <f64;", op=["rcp.approx.ftz", "rsqrt.approx.ftz", "rsqrt.approx"]), (2**-19, 0)),
}  # fmt: skip


@cache
def families():
    makers = (
        _integer_forms,
        _bit_forms,
        _float_forms,
        _comparison_forms,
        _conversion_forms,
        _video_forms,
        _warp_forms,
        _memory_forms,
        _tensor_forms,
    )
    found = {make.__name__.split("_")[1]: [*dict.fromkeys(make())] for make in makers}
    return found | {"approximate": [*APPROXIMATE]}


def width_of(kind):
    if kind in ("pred", "rare"):
        return 1
    numbers = [*map(int, re.findall(r"\d+", kind))] or [32]
    return numbers[0] * (2 if kind.endswith("x2") else 1)


def _random(seed, dtype=np.uint64):
    """From a hash, which no release of NumPy can change."""
    return np.frombuffer(hashlib.shake_256(seed.encode()).digest(8 * LANES), "<u8").astype(dtype)


def _edges_and_others(kind, place):
    """As bits."""
    noise, bits = _random(f"{kind} {place}"), width_of(kind)
    if kind not in FLOATS:
        top = 1 << bits - 1
        edges = [
            0,
            1,
            2,
            3,
            7,
            127,
            128,
            255,
            256,
            32767,
            32768,
            65535,
            2**23,
            2**24 + 1,
            2**31,
            2**53 + 1,
            top - 1,
            top,
            top + 1,
            -1,
            -2,
            -3,
            -128,
            -129,
        ]
        small = (noise.view(np.int64) >> (noise % 64).astype(np.int64)).view(np.uint64)
        return np.array([x % 2**64 for x in edges], np.uint64), np.where(
            noise >> 7 & 1, noise, small
        )
    dtype, facts = FLOATS[kind], ml_dtypes.finfo(FLOATS[kind])
    tiny, least, most, eps = map(
        float, (facts.smallest_subnormal, facts.smallest_normal, facts.max, facts.eps)
    )
    edges = [
        0,
        -0.0,
        1,
        -1,
        0.5,
        1.5,
        -2.5,
        3,
        1 + eps,
        1 - eps / 2,
        eps / 2,
        tiny,
        -3 * tiny,
        least,
        tiny - least,
        most,
        -most,
        np.inf,
        -np.inf,
        np.nan,
        255.5,
        65520,
        2**31,
        -(2**63),
    ]
    moderate = np.ldexp(noise.view(np.int64) / 2**63, (noise % 24).astype(np.int32) - 8)
    with np.errstate(over="ignore"):
        edges, moderate = (
            np.array(x, float).astype(dtype).view(f"u{bits // 8}") for x in (edges, moderate)
        )
    return edges.astype(np.uint64), np.where(noise >> 7 & 3, moderate, noise)


@cache
def operands(kind, place):
    """The first two of a form meet each other's edges in every pair."""
    noise = _random(f"{kind} {place}")
    if kind.endswith("x2"):
        low, high = (operands(kind[:-2], place) & 0xFFFF for _ in range(2))
        return low | np.roll(high, 101 + 24 * kind.startswith("whole") * place) << 16
    if kind.startswith("whole"):
        held = ((noise % 9).astype(float) - 4).astype(FLOATS[kind[5:]])
        return held.view(f"u{held.itemsize}").astype(np.uint64)
    special = {
        "pred": noise & 1, "rare": noise % 48 == 0, "lane": noise % 32, "step": noise % 41 - np.uint64(20),
        "count": np.where(noise >> 8 & 15, noise % 70, noise), "byte": np.where(noise >> 8 & 15, noise % 70, noise % 256),
        "angle": (noise.view(np.int64) / 2**63 * 2 * np.pi).astype(np.float32).view(np.uint32),
    }  # fmt: skip
    if kind in special:
        return special[kind].astype(np.uint64)
    edges, values = _edges_and_others(kind, place)
    pairs = len(edges) ** 2
    values[:pairs] = edges[
        [np.arange(pairs) // len(edges), np.arange(pairs) % len(edges), noise[:pairs] % len(edges)][
            min(place, 2)
        ]
    ]
    return values


_OPERAND = re.compile(r"([<>])([a-z]\w*)")
_START = """
.version 7.8
.target sm_80
.address_size 64
.visible .entry forms(.param .u64 given, .param .u64 found, .param .u64 scratch)
{
.shared .align 128 .b8 tiles[12288]; .local .align 16 .b8 own[16];
.reg .b64 %given, %found, %mine, %wide; .reg .b32 %thread, %lane, %ours, %warp, %at, %half, %word;
mov.u32 %thread, %tid.x; mov.u32 %lane, %laneid; mov.u32 %warp, tiles; mov.u32 %word, %ctaid.x;
mad.lo.u32 %ours, %thread, 96, %warp; mad.lo.s32 %warp, %lane, -96, %ours;
mad.lo.u32 %thread, %word, 128, %thread; and.b32 %half, %lane, 16; shl.b32 %half, 0xFFFF, %half;
ld.param.u64 %given, [given]; ld.param.u64 %found, [found]; ld.param.u64 %mine, [scratch];
mad.wide.u32 %given, %thread, 8, %given; mad.wide.u32 %found, %thread, 8, %found;
mad.wide.u32 %mine, %thread, 32, %mine;
"""


def kernel_of(forms):
    """Its PTX, its arguments, and for each form the types of its results."""
    rows, lines, results = {}, [], []
    for form in forms:
        before, after, kinds, places = [], [], [], itertools.count()

        def register(match, before=before, after=after, kinds=kinds, places=places):
            (sign, kind), name = match.groups(), f"%x{len(before)}"
            bits = max(width_of(kind), 16) if width_of(kind) > 1 else 1
            before.append(f".reg .{'pred' if bits == 1 else f'b{bits}'} {name};")
            if sign == "<":
                at = f"[%given+{8 * LANES * rows.setdefault((kind, next(places)), len(rows))}]"
                before[-1] += (
                    f" ld.global.b32 %word, {at}; setp.ne.b32 {name}, %word, 0;"
                    if bits == 1
                    else f" ld.global.b{bits} {name}, {at};"
                )
            else:
                at = f"[%found+{8 * LANES * (sum(map(len, results)) + len(kinds))}]"
                after.append(
                    f"selp.b32 %word, 1, 0, {name}; st.global.b32 {at}, %word;"
                    if bits == 1
                    else f"st.global.b{width_of(kind)} {at}, {name};"
                )
                kinds.append(kind)
            return name

        text = _OPERAND.sub(register, form)
        lines.append(" ".join(["{", *before, text, *after, "bar.warp.sync -1; }"]))
        results.append(kinds)
    given, found = (
        np.stack([operands(*key) for key in rows]),
        np.zeros((sum(map(len, results)), LANES), np.uint64),
    )
    return (
        _START + "\n".join(lines) + "\nret;\n}\n",
        (given, found, np.zeros((LANES, 4), np.uint64)),
        results,
    )


def results_of(forms, launch, at_once=60):
    """For each form, a row of bits for each of its results. `launch(ptx, *arguments)` runs them."""
    results = {}
    for first in range(0, len(forms), at_once):
        ptx, arguments, kinds = kernel_of(some := forms[first : first + at_once])
        launch(ptx, *arguments)
        rows = np.split(arguments[1], np.cumsum([*map(len, kinds)])[:-1])
        results |= dict(zip(some, rows, strict=True))
    return results


def result_kinds(form):
    return [kind for sign, kind in _OPERAND.findall(form) if sign == ">"]


def digest(form, rows):
    """IEEE 754 leaves a NaN's other bits open, and a GPU's float64 passes on those of an operand."""
    rows = rows.copy()
    for row, kind in zip(rows, result_kinds(form), strict=True):
        if kind == "f64" and not form.startswith(("selp", "copysign")):
            row[np.isnan(row.view(np.float64))] = 0x7FF8 << 48
    return hashlib.sha256(form.encode() + rows.astype("<u8").tobytes()).digest()[:6]
