"""nade.dask.fit on a local cluster, against a fit on one core.

    python bench/cluster.py --data DIR [--set plants] [--workers 2]
    python bench/cluster.py [--workers 2]

With data, a whole fit: its loss, rounds, and the bytes that crossed the loopback interface (on
Linux), the data included. Without, the same steps for ever larger models, beside as many threads
as there are workers.
"""

import argparse
import time
import warnings
from functools import partial

import dask.array as da
import numpy as np
import psutil
from datasets import load
from distributed import Client, LocalCluster
from timing import best_times, problem

import nade

SIZES = [(64, 64), (256, 128), (512, 256), (784, 512)]
N_ROWS = 2**17
EQUAL_STEPS = {"batch_size": 8192, "max_iter": 4, "early_stopping": False, "random_state": 0}


class CountingClient(Client):
    rounds = 0

    def get(self, *arguments: object, **options: object) -> object:
        self.rounds += 1
        return super().get(*arguments, **options)


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def spread(X: np.ndarray, client: Client) -> da.Array:
    return da.from_array(X, (-(-len(X) // len(client.nthreads())), -1)).persist()


def whole_fit(client: CountingClient, splits: tuple[np.ndarray, ...]) -> None:
    (train, valid, test), start = splits, time.perf_counter()
    local = nade.NADE(random_state=0).fit(train, X_val=valid)
    seconds = time.perf_counter() - start
    print(f"one core: {-local.score(test):.2f} nats, {local.n_iter_} epochs, {seconds:.0f} s")

    start, sent = time.perf_counter(), loopback_bytes()
    model = nade.dask.fit(nade.NADE(random_state=0), spread(train, client), valid)
    seconds, sent = time.perf_counter() - start, loopback_bytes() - sent
    print(
        f"cluster: {-model.score(test):.2f} nats, {model.n_iter_} epochs, {seconds:.0f} s, "
        f"{client.rounds} rounds of {seconds / client.rounds * 1e3:.0f} ms, {sent / 1e6:.0f} MB, "
        f"or {sent / client.rounds / model.parameters_.nbytes:.1f} times the weights a round"
    )


def break_even(client: Client) -> None:
    print("| columns x hidden units | seconds on one core | gain: cluster | threads |")
    print("|---" * 4 + "|")
    for D, H in SIZES:
        X = problem(D, H, 0.15, N_ROWS)[1]
        fits = {
            "one": partial(nade.NADE(H, **EQUAL_STEPS).fit, X),
            "cluster": partial(nade.dask.fit, nade.NADE(H, **EQUAL_STEPS), spread(X, client)),
            "threads": partial(nade.NADE(H, n_jobs=len(client.nthreads()), **EQUAL_STEPS).fit, X),
        }
        one, *others = best_times(fits, 1).values()
        gains = " | ".join(f"{one / seconds:.2f}x" for seconds in others)
        print(f"| {D} x {H} | {one:.1f} | {gains} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--set", default="plants")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending large graph")  # the rows, once
    cluster = LocalCluster(
        n_workers=arguments.workers, threads_per_worker=1, dashboard_address="127.0.0.1:0"
    )
    with cluster, CountingClient(cluster) as client:
        if arguments.data:
            whole_fit(client, load(arguments.data, arguments.set))
        else:
            break_even(client)


if __name__ == "__main__":
    main()
