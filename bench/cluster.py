"""nade.dask.fit on a local cluster of two processes, against a fit in one process.

    python bench/cluster.py --data DIR [--set plants]

Bytes are all that crossed the loopback interface during the fit (on Linux), the data included.
"""

import argparse
import time

import dask.array as da
import psutil
from datasets import load
from distributed import Client, LocalCluster

import nade


class CountingClient(Client):
    rounds = 0

    def get(self, *arguments: object, **options: object) -> object:
        self.rounds += 1
        return super().get(*arguments, **options)


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--set", default="plants")
    arguments = parser.parse_args()
    train, valid, test = load(arguments.data, arguments.set)

    start = time.perf_counter()
    local = nade.NADE(random_state=0).fit(train, X_val=valid)
    seconds = time.perf_counter() - start
    print(
        f"one process: {-local.score(test):.2f} nats, {local.n_iter_} epochs, {seconds:.0f} s, "
        f"{seconds / local.n_iter_ / len(train) * 1e6:.1f} microseconds a row"
    )

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, CountingClient(cluster) as client:
        X = da.from_array(train, (-(-len(train) // 2), -1))
        start, sent = time.perf_counter(), loopback_bytes()
        model = nade.dask.fit(nade.NADE(random_state=0), X, valid)
        seconds, sent = time.perf_counter() - start, loopback_bytes() - sent
    print(
        f"cluster: {-model.score(test):.2f} nats, {model.n_iter_} epochs, {seconds:.0f} s, "
        f"{client.rounds} rounds of {seconds / client.rounds * 1e3:.0f} ms, {sent / 1e6:.0f} MB, "
        f"or {sent / client.rounds / model.parameters_.nbytes:.1f} times the weights a round"
    )


if __name__ == "__main__":
    main()
