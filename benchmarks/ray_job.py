"""Embeds sentences on two Ray nodes, and in one process: `python -m benchmarks.ray_job`."""

import argparse
import itertools
import logging
import os
import re
import signal
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import ferrule
import ferrule.ray.data
from benchmarks.accuracy import TOLERANCE, relative_error
from benchmarks.inputs import Feed, bert_tokenizer
from benchmarks.models import model_path
from benchmarks.ray_cluster import local_cluster

NODES = 2
MOST_TOKENS = 128
# Small enough that the workers end together. Batches of 1,000 take no less time for each row.
BLOCK_ROWS = 250
# The single process takes the best of these, by a trial on the first sentences.
HINTS, CALL_SIZES = ("LATENCY", "THROUGHPUT"), (8, 32)
TRIAL_SENTENCES = 1000


@dataclass(frozen=True)
class Run:
    embeddings: NDArray[Any]
    seconds: float
    # The part of them before the first sentence was tokenised.
    start_up: float


def make_sentences(count: int) -> list[str]:
    """Those of Python's reference, shuffled, and numbered so that no two are the same."""
    pieces = re.split(r"(?<=[.?!])\s+|\n\n", "\n\n".join(topics.values()))
    sentences = [piece for piece in pieces if len(piece.split()) > 3]
    choices = np.random.default_rng(0).integers(len(sentences), size=count)
    return [f"{number} {sentences[choice]}" for number, choice in enumerate(choices)]


class Embedder:
    """The work before and after the model."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.tokenizer.enable_truncation(MOST_TOKENS)

    def tokenise(self, sentences: list[str]) -> dict[str, list[NDArray[Any]]]:
        ids = [np.array(each.ids) for each in self.tokenizer.encode_batch_fast(sentences)]
        return {
            "input_ids": ids,
            "attention_mask": [np.ones_like(row) for row in ids],
            "token_type_ids": [np.zeros_like(row) for row in ids],
        }

    def pool(self, states: NDArray[Any]) -> Any:
        means = states.mean(axis=1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)


def in_one_process(sentences: list[str], hint: str, call_size: int) -> Run:
    """All the sentences of a length go together, so that nothing is padded."""
    embedder, model = Embedder(bert_tokenizer()), model_path("minilm")
    start = time.monotonic()
    compiled = ferrule.Core().compile_model(model, "CPU", {"PERFORMANCE_HINT": hint})
    start_up = time.monotonic() - start
    tokens = embedder.tokenise(sentences)
    by_length = defaultdict(list)
    for row, ids in enumerate(tokens["input_ids"]):
        by_length[len(ids)].append(row)
    calls = [
        rows[first : first + call_size]
        for _, rows in sorted(by_length.items(), reverse=True)
        for first in range(0, len(rows), call_size)
    ]

    def embed(rows: list[int]) -> Any:
        inputs = {name: np.stack([column[n] for n in rows]) for name, column in tokens.items()}
        return embedder.pool(compiled(inputs)[0])

    with ThreadPoolExecutor(compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")) as threads:
        embeddings = np.concatenate(list(threads.map(embed, calls)))
    return Run(embeddings[np.argsort(np.concatenate(calls))], time.monotonic() - start, start_up)


class Hooks(Embedder):
    """The worker that first comes to `fatal_row` makes the file `death`, and is killed."""

    def __init__(self, tokenizer: Any, fatal_row: int | None, death: Path) -> None:
        super().__init__(tokenizer)
        self.fatal_row, self.death = fatal_row, death
        self.batch_start = 0.0

    def prepare(self, columns: Feed) -> dict[str, Any]:
        self.batch_start = time.monotonic()
        if self.fatal_row in columns["id"] and not self.death.exists():
            self.death.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.tokenise(columns["sentence"].tolist())

    def finish(self, _inputs: Feed, outputs: Feed) -> Feed:
        embeddings = self.pool(outputs["last_hidden_state"])
        return {"embedding": embeddings, "batch_start": np.full(len(embeddings), self.batch_start)}


def on_ray(sentences: list[str], fatal_row: int | None = None) -> Run:
    rows = [{"id": number, "sentence": text} for number, text in enumerate(sentences)]
    dataset = ray.data.from_items(rows, override_num_blocks=max(len(rows) // BLOCK_ROWS, NODES))
    with tempfile.TemporaryDirectory() as folder:
        hooks = Hooks(bert_tokenizer(), fatal_row, Path(folder, "death"))
        model = model_path("minilm")
        start = time.monotonic()
        embedded = ferrule.ray.data.infer(
            dataset,
            model,
            prepare=hooks.prepare,
            finish=hooks.finish,
            batch_size=BLOCK_ROWS,
            compute=ray.data.ActorPoolStrategy(size=NODES),
        )
        batches = list(embedded.iter_batches(batch_size=None))
        seconds = time.monotonic() - start
        if fatal_row is not None and not hooks.death.exists():
            raise SystemExit("No worker was killed.")
    ids, embeddings, batch_starts = (
        np.concatenate([batch[name] for batch in batches])
        for name in ("id", "embedding", "batch_start")
    )
    if sorted(ids) != list(range(len(rows))):
        raise SystemExit(f"Of {len(rows)} rows, {len(set(ids))} came back, in {len(ids)} copies.")
    return Run(embeddings[np.argsort(ids)], seconds, batch_starts.min() - start)


def report(title: str, run: Run, expected: Run) -> None:
    error = relative_error(run.embeddings, expected.embeddings)
    print(
        f"{title:28} {run.seconds:5.1f} s, of which {run.start_up:3.1f} start-up;"
        f" {len(run.embeddings) / run.seconds:4.0f} sentences a second; error {error:.0e}",
        flush=True,
    )
    if not error <= TOLERANCE:
        raise SystemExit("The embeddings differ.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    # Ray's own processes inherit this, so they take their time from the same cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:NODES])
    logging.getLogger("ray.data").setLevel(logging.WARNING)
    sentences = make_sentences(arguments.sentences)
    hint, call_size = min(
        itertools.product(HINTS, CALL_SIZES),
        key=lambda settings: in_one_process(sentences[:TRIAL_SENTENCES], *settings).seconds,
    )
    # With no cluster running beside it.
    alone = [in_one_process(sentences, hint, call_size) for _ in range(arguments.rounds)]
    for run in alone:
        report(f"One process, {hint}, {call_size}", run, alone[0])
    with local_cluster(*[{"num_cpus": 1}] * NODES):
        spread = [on_ray(sentences) for _ in range(arguments.rounds)]
        for run in spread:
            report(f"{NODES} nodes", run, alone[0])
        report("With a worker killed midway", on_ray(sentences, len(sentences) // 2), alone[0])

    whole = [statistics.median(run.seconds for run in runs) for runs in (alone, spread)]
    running = [statistics.median(r.seconds - r.start_up for r in runs) for runs in (alone, spread)]
    print("Ray's share of one process's median throughput, not counting the cluster's own start:")
    print(f"  {running[0] / running[1]:.0%} from the first sentence to the last")
    print(f"  {whole[0] / whole[1]:.0%} with sending the model and starting the workers")
    print(f"  {whole[0] / spread[0].seconds:.0%} in the first job, which starts Ray Data too")


if __name__ == "__main__":
    main()
