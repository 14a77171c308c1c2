"""Whether compiling takes time in proportion to the model: `python -m benchmarks.compile_time`."""

import argparse
import timeit
from functools import partial
from itertools import product

import ferrule
from benchmarks.inputs import Feed
from benchmarks.large_graphs import KINDS, large_graph
from benchmarks.report import heading_lines, table_line

LEGEND = """\
Microseconds for each node to read the model, compile it, run it once and free it: the least of the
rounds. The growth is the last size's figure over the one before: 1 in proportion, and 10 for a
square."""


def _whole_life(model: bytes, device: str, feed: Feed) -> None:
    ferrule.Core().compile_model(model, device)(list(feed.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--nodes", nargs="+", type=int, default=[1_000, 10_000, 100_000])
    parser.add_argument("--devices", nargs="+", default=["CPU", "AUTO", "HETERO:CPU"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    headings = ["Graph", "Shapes", "Device", *(f"{n:,} nodes" for n in options.nodes), "Growth"]
    print(heading_lines(headings))
    for kind, shapes in product(options.only, ("static", "dynamic")):
        graphs = {n: large_graph(kind, n, shapes == "dynamic") for n in options.nodes}
        for device in options.devices:
            costs = []
            for count, (model, feed) in graphs.items():
                life = partial(_whole_life, model, device, feed)
                costs.append(min(timeit.repeat(life, number=1, repeat=options.rounds)) / count)
            cells = [f"{cost * 1e6:.1f}" for cost in costs]
            growth = costs[-1] / costs[-2:][0]
            print(table_line([kind, shapes, device, *cells, f"{growth:.1f}"]), flush=True)
    print(f"\n{LEGEND}")


if __name__ == "__main__":
    main()
