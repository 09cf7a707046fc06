"""DeepNADE with its defaults: likelihoods, the speed of a training step, and memory.

    python bench/deep.py --data DIR [--parts binary wine mnist step memory] [--sets NAME ...]

DIR has the folders binary (see datasets.py) and tables. Likelihoods are test negative
log-likelihoods in nats per row, and times are CPU seconds. "step" needs PyTorch.
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from datasets import PAPER_SETS, PUBLISHED, load, summary
from frames import wine_folds
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from timing import best_times

import nade
from nade._core.masks import MASKS
from nade._solvers.batch import Batch

rng = np.random.default_rng(0)


def of_set(directory: Path, name: str, most_rows: tuple[int, int], **options: Any) -> None:
    train, valid, test = load(directory / "binary", name)
    valid, test = (
        np.random.default_rng(0).permutation(rows)[:most]
        for rows, most in zip((valid, test), most_rows, strict=True)
    )
    start = time.process_time()
    model = nade.DeepNADE(random_state=0, **options).fit(train, X_val=valid)
    seconds = time.process_time() - start
    losses = -model.score_samples(test)
    print(
        f"{name}: {summary(losses)} after {model.n_iter_} epochs and {seconds:.0f} s; "
        f"the paper's ensemble {PUBLISHED[name]['ensemble']}",
        flush=True,
    )


def wine(directory: Path, **options: Any) -> None:
    model = nade.DeepNADE(random_state=0, **options)
    folds = wine_folds(directory / "tables")
    losses = np.concatenate([-model.fit(train).score_samples(test) for train, test in folds])
    print(f"red wine: {summary(losses)}; the paper's deep ensemble 8.76", flush=True)


def torch_step(rows: np.ndarray, widths: tuple[int, ...]) -> Any:
    """The same masks, layers and loss, with PyTorch's fused Adam"""
    import torch
    from torch.nn import Linear, functional

    torch.set_num_threads(1)
    x, n = torch.tensor(rows, dtype=torch.float32).repeat_interleave(MASKS, 0), rows.shape[1]
    layers = torch.nn.ModuleList(Linear(*sizes) for sizes in pairwise((2 * n, *widths, n)))
    optimiser = torch.optim.Adam(layers.parameters(), fused=True)

    def step() -> None:
        known = (torch.rand(x.shape) < torch.rand(len(x), 1)).float()
        h = functional.silu(layers[0](torch.cat([x * known, known], 1)))
        for layer in layers[1:-1]:
            h = h + functional.silu(layer(h))
        weights = (1 - known) / (1 - known).sum(1, keepdim=True).clamp(min=1)
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(layers[-1](h), x, weights).backward()
        optimiser.step()

    return step


def products(n_rows: int, sizes: tuple[int, ...]) -> Any:
    """Three for each matrix, but for the first, whose input needs no gradient"""
    xs = [rng.random((n_rows, size), np.float32) for size in sizes]
    ws = [rng.random(shape, np.float32) for shape in pairwise(sizes)]

    def run() -> None:
        for k, w in enumerate(ws):
            xs[k] @ w, xs[k].T @ xs[k + 1], k and xs[k + 1] @ w.T

    return run


def step() -> None:
    """One step of Adam on 256 rows of bits, on one core"""
    for n_columns, widths in ((32, (128,) * 3), (128, (256,) * 3)):
        rows, mass = (rng.random((256, n_columns)) < 0.3).astype(np.uint8), np.full(256, 1 / 256)
        model = nade.DeepNADE(widths, max_iter=1, early_stopping=False).fit(rows)
        network = model._state().network
        solver, batch = nade.Adam()._start(network, rng), Batch(rows, mass, mass, n_data=256)
        calls = {
            "nade": partial(solver.step, network, batch),
            "its products alone": products(256 * MASKS, (2 * n_columns, *widths, n_columns)),
            "PyTorch": torch_step(rows, widths),
        }
        with threadpool_limits(1):
            times = best_times(calls, 30)
        ours = times.pop("nade")
        ratios = ", ".join(f"{t / ours:.2f} of {name}" for name, t in times.items())
        print(f"{n_columns} columns, {widths}: a step's rate is {ratios}", flush=True)


def memory() -> None:
    rows = rng.normal(size=(10**6, 4))
    model = nade.DeepNADE((128,), n_orderings=2, max_iter=1).fit(rows[:1000])
    tracemalloc.start()
    scores = model.score_samples(rows)
    extra = tracemalloc.get_traced_memory()[1] - scores.nbytes
    print(f"A million rows: {extra / 1e6:.0f} MB beyond input, output and weights")


def main() -> None:
    names = ["binary", "wine", "mnist", "step", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.add_argument("--sets", nargs="+", default=PAPER_SETS)
    parser.add_argument(
        "--most-rows", type=int, nargs=2, default=(1000, 10_000), metavar=("VALID", "TEST")
    )
    parser.add_argument("--max-iter", type=int, default=1000)
    parser.add_argument("--n-jobs", type=int, default=2)
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    options = {"max_iter": given.max_iter, "n_jobs": given.n_jobs}
    fit = partial(of_set, given.data, most_rows=given.most_rows, **options)
    parts = {
        "binary": lambda: [fit(name) for name in given.sets],
        "wine": partial(wine, given.data, **options),
        "mnist": partial(fit, "binarized_mnist", image_shape=(28, 28), verbose=1),
        "step": step,
        "memory": memory,
    }
    for part in given.parts:
        parts[part]()


if __name__ == "__main__":
    main()
