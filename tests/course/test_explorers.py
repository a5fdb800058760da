import itertools

import pytest
from matplotlib.figure import Figure

from companion.course import (
    attention,
    fusion_dispatch,
    hit_counts,
    launch_shapes,
    memory_traffic,
    quantised_weights,
    races,
    real_model,
    start_here,
    strided_gemm,
    super_kernels,
    triton_offsets,
)

EXPLORERS = [
    start_here.explore_roofline,
    start_here.explore_threads,
    strided_gemm.explore_stores,
    strided_gemm.explore_cost,
    hit_counts.explore_counters,
    hit_counts.explore_ascend,
    launch_shapes.explore_blocks,
    launch_shapes.explore_slots,
    fusion_dispatch.explore_gain,
    fusion_dispatch.explore_loop,
    super_kernels.explore_launches,
    super_kernels.explore_scopes,
    real_model.explore_cost,
    real_model.explore_share,
    races.explore_schedules,
    races.explore_barriers,
    memory_traffic.explore_sectors,
    memory_traffic.explore_banks,
    triton_offsets.explore_masks,
    triton_offsets.explore_offsets,
    quantised_weights.explore_block,
    quantised_weights.explore_lookup,
    attention.explore_tiles,
    attention.explore_fragments,
    attention.explore_range,
]


@pytest.fixture(scope="module", params=EXPLORERS, ids=lambda make: make.__name__)
def explorer(request):
    return request.param()


def test_every_corner_of_the_controls_draws(explorer):
    controls = explorer.controls.values()
    pictures = set()
    for corner in itertools.product(*[(x.options[0], x.options[-1]) for x in controls]):
        explorer.set(**dict(zip(explorer.controls, corner, strict=True)))
        assert explorer.view.value.startswith("<img alt=")
        pictures.add(explorer.view.value)
    assert len(pictures) > 2 ** (len(controls) - 1)


def test_moving_a_control_redraws(explorer):
    explorer.apply(next(iter(explorer.presets)))
    before, control = explorer.view.value, [*explorer.controls.values()][-1]
    control.value = next(option for option in control.options if option != control.value)
    assert explorer.view.value != before


def test_each_preset_gives_a_picture_of_its_own(explorer):
    pictures = set()
    for button in explorer.buttons:
        button.click()
        pictures.add(explorer.view.value)
    assert len(pictures) == len(explorer.presets) >= 3


def test_it_has_few_controls_a_legend_and_a_stand_in(explorer):
    assert len(explorer.controls) <= 4
    figure = Figure()
    explorer.draw(figure, **{name: control.value for name, control in explorer.controls.items()})
    assert figure.legends or any(axes.get_legend() for axes in figure.axes)
    data, metadata = explorer._repr_mimebundle_()
    assert {"image/png", "application/vnd.jupyter.widget-view+json"} <= set(data)
    assert metadata["image/png"]["alt"]
    assert "<img" in data["text/html"] and "Run the cell" in data["text/html"]
