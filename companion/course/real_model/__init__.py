"""Lesson 06, a real model: what its notebook calls."""

from companion.course.real_model.cost import explore_cost
from companion.course.real_model.counts import count_switches, dispatches, one_layer
from companion.course.real_model.profile import explore_share, plot_profile
from companion.course.real_model.timings import against_compiled, plot_baselines, plot_switches

__all__ = [
    "against_compiled",
    "count_switches",
    "dispatches",
    "explore_cost",
    "explore_share",
    "one_layer",
    "plot_baselines",
    "plot_profile",
    "plot_rivals",
    "plot_switches",
]

plot_rivals = plot_baselines  # the name that saved notebooks use
