"""Finds the usual axes in a layout. An index after "..." is negative."""

from collections.abc import Callable

from ferrule._bindings import Layout, Port


def _helpers(axis: str) -> tuple[Callable[[Layout], bool], Callable[[Layout], int]]:
    return (
        lambda layout: Layout(str(layout)).has_name(axis),
        lambda layout: Layout(str(layout)).get_index_by_name(axis),
    )


has_batch, batch_idx = _helpers("N")
has_channels, channels_idx = _helpers("C")
has_depth, depth_idx = _helpers("D")
has_height, height_idx = _helpers("H")
has_width, width_idx = _helpers("W")

get_layout = Port.get_layout
set_layout = Port.set_layout
