"""Learners keep their notebooks, so these lists only ever grow."""

import importlib
import re

import pytest

from companion.course import build
from companion.course.checker import LESSONS, tasks

RELEASED_IDS = """
    start.bytes start.floor start.claim start.idle-threads start.first-kernel start.shared-memory
    start.read-cuda gemm.first-verdict gemm.offset gemm.scratch-bytes gemm.which-k
    gemm.strided-store gemm.break gemm.risky-lines gemm.review gemm.register-tile
    counts.table counts.first-verdict counts.counter-bytes counts.where counts.elide counts.test
    counts.risky-line counts.review counts.wide-mean
    launch.first-verdict launch.blocks launch.unchanged launch.block-sum launch.rule launch.break
    launch.highest-slot launch.risky-line launch.review launch.share
    fusion.first-verdict fusion.bytes fusion.matcher fusion.refactor fusion.break fusion.flag
    fusion.risky-line fusion.review fusion.formula
    super.first-verdict super.bytes super.rule super.changed-rows super.old-failures super.test
    super.split super.stale-copy super.review super.walker
    model.first-guess model.floor model.bound model.predict model.overall model.penalty
    model.which model.review model.cache-bytes
    exam.quick-return exam.block-height exam.reach exam.fuse-in-scope exam.scales exam.one-update
    exam.gate exam.block-width exam.simt exam.row-by-row
    races.first-verdict races.pointer races.unordered races.schedule races.fix races.break
    races.sanitizer races.blocks races.review races.atomic
    traffic.first-verdict traffic.sectors traffic.wavefronts traffic.padding traffic.swizzle
    traffic.race traffic.break traffic.occupancy traffic.claims traffic.review traffic.wide-padding
    offsets.lanes offsets.mask offsets.first-verdict offsets.first-batch offsets.prove offsets.fix
    offsets.break offsets.probe offsets.products offsets.review
    quant.byte quant.outlier quant.pack quant.dp4a quant.first-verdict quant.break quant.proof
    quant.tokens quant.format quant.review quant.minus-eight
    attention.rescale attention.update attention.lane attention.row-max attention.first-verdict
    attention.overflow attention.factor attention.promise attention.underflow attention.break
    attention.tolerance attention.review attention.registers
    patches.column-sums patches.solve patches.key-scores patches.store-keys patches.unpack
    patches.log-sum-exp patches.short-filter patches.route patches.apply-mask patches.running-total
"""
RELEASED_NAMES = {
    "course": "benchmark check cuda race simulate",
    "course.start_here": """
        check_set_up explore_roofline explore_threads plot_kernels try_a_slider
    """,
    "course.strided_gemm": """
        Case diff explore_cost explore_stores inner_loop plot_steps plot_versions review suspects
        temporaries
    """,
    "course.hit_counts": """
        diff drops_updates explore_ascend explore_counters inner_loop plot_gain review
        rounds_each_step
    """,
    "course.launch_shapes": """
        ceil_div cost_model explore_blocks explore_slots floor_power kernel_diff launch_diff
        plot_model plot_published plot_rules plot_steps review
    """,
    "course.fusion_dispatch": """
        explore_gain explore_loop flag_readings llama_layer loop_diff plot_gain plot_layer
        plot_baselines plot_rivals random_graph review try_fuse
    """,
    "course.super_kernels": """
        ROWS decode_step explore_launches explore_scopes follow_up_diff new_pass old_pass op
        plot_chain plot_read_back review rule_diff second_check
    """,
    "course.real_model": """
        count_switches dispatches explore_cost explore_share one_layer plot_profile plot_rivals
        against_compiled plot_baselines plot_switches
    """,
    "course.review_exam": """
        Case checklist marks score show try_input
    """,
    "course.races": """
        diff explore_barriers explore_schedules kernel listing plot_fixes reference review sanitizer
        staged suspects wrong_runs
    """,
    "course.memory_traffic": """
        against_ncu counts explore_banks explore_sectors fixes kernel listing plot_fixes
        plot_versions probe review run suspects transcript wrong_runs
    """,
    "course.triton_offsets": """
        diff explore_masks explore_offsets kernel listing multiplications plain_runs
        review sanitizer suspects timings untouched
    """,
    "course.quantised_weights": """
        checklist compare counts diff explore_block explore_lookup formats listing review run
        suspects timings transcript wrong_words
    """,
    "course.attention": """
        average compare diff explore_fragments explore_range explore_tiles findings measure review
        against_pytorch inner_loop recorded_values suspects timings transcript
    """,
    "course.second_exam": "Case marks score show try_input",
    "course.own_review": "EXAMPLE changed_files checklist diff first_of",
}


def test_no_id_has_gone_and_each_is_listed():
    assert set(RELEASED_IDS.split()) == set(tasks())


@pytest.mark.parametrize("module", RELEASED_NAMES)
def test_no_name_has_gone(module):
    present = dir(importlib.import_module(f"companion.{module}"))
    assert set(RELEASED_NAMES[module].split()) <= set(present)


def test_each_name_that_a_lesson_uses_is_listed():
    for source, module in zip(build.sources(), [*LESSONS.values(), "own_review"], strict=True):
        used = re.findall(r'(?<!["\w-])(?:lesson|exam)\.(\w+)', source.read_text("utf-8"))
        assert set(used) <= set(RELEASED_NAMES[f"course.{module}"].split())
