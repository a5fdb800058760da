"""The forms for Arm compile, on any machine. test_quantised.py runs the others."""

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from companion.hardware import cpu_bytes

BYTES, SUMS = ir.VectorType(ir.IntType(8), 16), ir.VectorType(ir.IntType(32), 4)


@pytest.mark.parametrize(
    ("emit", "types", "instruction"),
    [
        (cpu_bytes._emit_dot, [SUMS, BYTES, BYTES], "sdot"),
        (cpu_bytes._emit_look_up, [BYTES] * 2, "tbl"),
    ],
)
def test_arm_gets_its_own_instruction(monkeypatch, emit, types, instruction):
    monkeypatch.setattr(cpu_bytes, "FEATURES", {"+neon", "+dotprod"})
    monkeypatch.setattr(cpu_bytes, "_HAS_VNNI", False)
    function = ir.Function(ir.Module(), ir.FunctionType(types[0], types), "f")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emit(builder, *function.args))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+dotprod")
    assert f"\t{instruction}\t" in arm.emit_assembly(llvm.parse_assembly(str(function.module)))
