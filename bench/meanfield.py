"""An RBM, its mean-field models, the NADEs trained on from it, and the Bernoulli mixture.

    python bench/meanfield.py --data DIR

Prints test negative log-likelihoods in nats per row, and samples per second of process CPU time.
Every setting is chosen on the validation rows.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from datasets import PUBLISHED, load
from scipy.special import expit, logsumexp
from sklearn.neural_network import BernoulliRBM

from nade.meanfield import AutoregressiveRBM, BernoulliMixture

SETS = ("adult", "dna", "mushrooms", "ocr_letters")
N_HIDDEN = 20  # 2^20 hidden states can be summed
RBM_RATES, RBM_BATCH, RBM_STEPS = (0.003, 0.01, 0.03), 32, 25_000
COMPONENTS = (8, 16, 32, 64, 128, 256, 512)
N_CHAINS, N_SWEEPS = 256, 2000


class ExactRBM:
    """Scores and samples from a sum over all hidden states"""

    def __init__(self, rbm: BernoulliRBM) -> None:
        self.rbm = rbm
        self.W, self.b, self.c = rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_
        blocks = (bits(codes) for codes in np.arange(2**N_HIDDEN).reshape(-1, 256))
        log_weights = np.concatenate([h @ self.c + softplus(self.b + h @ self.W) for h in blocks])
        self.log_z = logsumexp(log_weights)
        self.p_hidden = np.exp(log_weights - self.log_z)

    def score(self, rows: np.ndarray) -> float:
        return float(np.mean(rows @ self.b + softplus(self.c + rows @ self.W.T)) - self.log_z)

    def sample(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        means = expit(self.b + bits(rng.choice(2**N_HIDDEN, n_rows, p=self.p_hidden)) @ self.W)
        return rng.random(means.shape) < means


def bits(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] >> np.arange(N_HIDDEN) & 1).astype(np.float64)


def softplus(fields: np.ndarray) -> np.ndarray:
    """Summed over each row"""
    return np.log1p(np.exp(fields)).sum(axis=1)


def best_rbm(train: np.ndarray, valid: np.ndarray) -> ExactRBM:
    epochs = round(RBM_STEPS * RBM_BATCH / len(train))
    settings = {"batch_size": RBM_BATCH, "n_iter": epochs, "random_state": 0}
    rbms = (BernoulliRBM(N_HIDDEN, learning_rate=rate, **settings) for rate in RBM_RATES)
    return max((ExactRBM(rbm.fit(train)) for rbm in rbms), key=lambda rbm: rbm.score(valid))


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def gibbs_rates(exact: ExactRBM) -> tuple[float, float]:
    """(sweeps a second, the independent samples that they are worth for the slowest column).

    Chains start from exact samples, so no burn-in is charged. A chain is worth var(v_j) over the
    variance of its mean of v_j. That is at least 1 even if it never moves, which favours Gibbs.
    """
    rows = exact.sample(N_CHAINS, np.random.default_rng(0))
    means, seconds = np.zeros(rows.shape), 0.0
    for _ in range(N_SWEEPS):
        rows, spent = timed(exact.rbm.gibbs, rows)
        means, seconds = means + rows / N_SWEEPS, seconds + spent
    p = means.mean(axis=0)
    varied = (p > 0.05) & (p < 0.95)
    worth = np.min((p * (1 - p))[varied] / means.var(axis=0, ddof=1)[varied])
    return N_CHAINS * N_SWEEPS / seconds, N_CHAINS * worth / seconds


def sampling_rate(model: Any) -> float:
    n_rows = 1024
    while (seconds := timed(model.sample, n_rows)[1]) < 0.2:
        n_rows *= 4
    return n_rows / seconds


def rounded(rate: float) -> str:
    return f"{float(f'{rate:.2g}'):,.0f}"


def measure(directory: str, name: str) -> dict[str, str]:
    train, valid, test = load(directory, name)
    exact = best_rbm(train, valid)
    sweeps, effective = gibbs_rates(exact)
    cells = {
        "RBM, Gibbs sweeps": f"{-exact.score(test):.2f} / {rounded(sweeps)}",
        "RBM, Gibbs, effective samples": f"- / {rounded(effective)}",
    }
    net = AutoregressiveRBM.from_rbm(exact.rbm)
    models: dict[str, Any] = {
        "Mean field, 1 round": AutoregressiveRBM.from_rbm(exact.rbm, n_rounds=1),
        "Mean field, 10 rounds": net,
    }
    for label, tied in ("Tied", True), ("Untied", False):
        nade = net.to_nade(tied=tied, dtype="float32", random_state=0)
        models[f"{label} NADE, trained"] = nade.fit(train, X_val=valid)
    fits = [timed(BernoulliMixture(k, random_state=0).fit, train) for k in COMPONENTS]
    models["Mixture"] = mixture = max((fit for fit, _ in fits), key=lambda fit: fit.score(valid))
    models["Mixture, 4 batches an epoch"], batched_seconds = timed(
        BernoulliMixture(mixture.n_components, batch_size=-(-len(train) // 4), random_state=0).fit,
        train,
    )
    for label, model in models.items():
        cells[label] = f"{-model.score(test):.2f} / {rounded(sampling_rate(model))}"
    return cells | {
        "Published mixture": f"{PUBLISHED[name]['mixture']:.2f}",
        "Published RBM": f"{PUBLISHED[name]['RBM']:.2f}",
        "Components chosen": str(mixture.n_components),
        "Slowest mixture fit, seconds": f"{max(batched_seconds, *(s for _, s in fits)):.1f}",
        "RBM learning rate chosen": str(exact.rbm.learning_rate),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of the binary sets")
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    arguments = parser.parse_args()
    results = []
    for name in arguments.sets:
        results.append(measure(arguments.data, name))
        print(name, results[-1], file=sys.stderr, flush=True)
    print("| |", " | ".join(arguments.sets), "|")
    print("|---" * (1 + len(results)) + "|")
    for label in results[0]:
        print(f"| {label} |", " | ".join(cells[label] for cells in results), "|")


if __name__ == "__main__":
    main()
