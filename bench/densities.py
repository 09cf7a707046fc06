"""Peers for real numbers: a MADE, a neural spline flow and a mixture of Gaussians.

Each models the columns after the first ``n_context``, given those. ``fit`` takes training rows,
validation rows and CPU seconds, and keeps whatever scored best on the validation rows.
"""

import copy
import time
import warnings
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.mixture import GaussianMixture


class Whitened:
    """Works on residuals from earlier columns, which keeps the context apart from the rest."""

    def __init__(self, n_context: int, seed: int = 0) -> None:
        self.n_context, self.seed = n_context, seed

    def fit(self, train: np.ndarray, valid: np.ndarray, seconds: float) -> Self:
        end = time.process_time() + seconds
        covariance, self.mean = np.cov(train.T), train.mean(axis=0)
        self.root = np.linalg.cholesky(covariance + 1e-8 * np.diag(covariance.diagonal()))
        self._fit(self._whiten(train), self._whiten(valid), end)
        return self

    def score_samples(self, X: np.ndarray) -> np.ndarray:
        return self._score(self._whiten(X)) - np.log(self.root.diagonal()[self.n_context :]).sum()

    def sample(self, context: np.ndarray, n: int) -> np.ndarray:
        """The other columns, for one row of context"""
        c = self.n_context
        known = np.linalg.solve(self.root[:c, :c], context - self.mean[:c])
        z = np.hstack([np.tile(known, (n, 1)), self._sample(known, n)])
        return (self.mean + z @ self.root.T)[:, c:]

    def _whiten(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean) @ np.linalg.inv(self.root).T

    def _fit(self, train: np.ndarray, valid: np.ndarray, end: float) -> None:
        raise NotImplementedError

    def _score(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _sample(self, known: np.ndarray, n: int) -> np.ndarray:
        raise NotImplementedError


class Gaussians(Whitened):
    """Ever more components, until the time is spent or the validation score falls twice. Each count
    gets at most half of the time that is left."""

    def _fit(self, train: np.ndarray, valid: np.ndarray, end: float) -> None:
        best, kept, n_worse, k = -np.inf, None, 0, 1
        while n_worse < 2 and k < len(train) / 4 and (kept is None or time.process_time() < end):
            self.mixture = self._converged(k, train, (time.process_time() + end) / 2)
            score = self._score(valid).mean()
            n_worse = 0 if score > best else n_worse + 1
            best, kept = (score, self.mixture) if score > best else (best, kept)
            k *= 2
        self.mixture = kept

    def _converged(self, k: int, train: np.ndarray, end: float) -> GaussianMixture:
        # A component has no use for more than about 2,000 rows, and each costs time.
        rows = train[: 2000 * k]
        options = {"init_params": "k-means++", "warm_start": True, "random_state": self.seed}
        mixture = GaussianMixture(k, max_iter=3, reg_covar=1e-4, **options)
        with warnings.catch_warnings(action="ignore"):
            while not mixture.fit(rows).converged_ and time.process_time() < end:
                pass
        return mixture

    def _terms(self, z: np.ndarray) -> np.ndarray:
        """(components, rows): log weight + log density of the leading columns that z has"""
        mixture, d = self.mixture, z.shape[1]
        terms = []
        for weight, mean, root in zip(
            mixture.weights_, mixture.means_, mixture.precisions_cholesky_, strict=True
        ):
            squares = np.square((z - mean[:d]) @ root[:d, :d]).sum(axis=1)
            log_norm = np.log(root.diagonal()[:d]).sum() - d * np.log(2 * np.pi) / 2
            terms.append(np.log(weight) + log_norm - squares / 2)
        return np.array(terms)

    def _score(self, z: np.ndarray) -> np.ndarray:
        return logsumexp(self._terms(z), 0) - logsumexp(self._terms(z[:, : self.n_context]), 0)

    def _sample(self, known: np.ndarray, n: int) -> np.ndarray:
        rng, c, mixture = np.random.default_rng(self.seed), self.n_context, self.mixture
        counts, parts = rng.multinomial(n, softmax(self._terms(known[None])[:, 0])), []
        for count, mean, covariance in zip(
            counts, mixture.means_, mixture.covariances_, strict=True
        ):
            root = np.linalg.cholesky(covariance)
            centre = mean[c:] + root[c:, :c] @ np.linalg.solve(root[:c, :c], known - mean[:c])
            parts.append(centre + rng.normal(size=(count, len(centre))) @ root[c:, c:].T)
        return rng.permutation(np.vstack(parts))


class Neural(Whitened):
    """Adam, with a learning rate that falls along a cosine to 0 at the end of the time"""

    learning_rate, n_checks = 3e-3, 30

    def _fit(self, train: np.ndarray, valid: np.ndarray, end: float) -> None:
        import torch

        torch.manual_seed(self.seed)
        rows, self.net = torch.tensor(train).float(), self._build(train.shape[1])
        optimiser, start = torch.optim.Adam(self.net.parameters()), time.process_time()
        size, valid = int(np.clip(len(rows) // 20, 32, 512)), valid[:4000]
        best, kept, n_done = -np.inf, None, 0
        while n_done < self.n_checks:
            share = (time.process_time() - start) / max(end - start, 1e-9)
            rate = self.learning_rate * (1 + np.cos(np.pi * min(share, 1))) / 2
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            (-self._log_p(rows[torch.randint(len(rows), (size,))]).mean()).backward()
            torch.nn.utils.clip_grad_norm_(self.net.parameters(), 5)
            optimiser.step()
            if int(share * self.n_checks) > n_done:
                n_done, score = int(share * self.n_checks), self._score(valid).mean()
                if score > best:
                    best, kept = score, copy.deepcopy(self.net)
        self.net = kept

    def _score(self, z: np.ndarray) -> np.ndarray:
        import torch

        with torch.no_grad():
            parts = [self._log_p(part) for part in torch.tensor(z).float().split(1024)]
        return torch.cat(parts).double().numpy()

    def _build(self, width: int) -> Any:
        raise NotImplementedError

    def _log_p(self, z: Any) -> Any:
        raise NotImplementedError


class Made(Neural):
    """Two masked layers and direct connections, from x, asinh x and log(1 + x^2) to logistics"""

    n_units, n_components = 252, 4

    def _build(self, width: int) -> Any:
        import torch
        from zuko.nn import MaskedLinear

        c = self.n_context
        inputs = (torch.arange(width) - c + 1).clamp(min=0).repeat(3)
        units = torch.arange(self.n_units) % (width - c - (c == 0)) + (c == 0)
        outputs = torch.arange(width - c).repeat(3 * self.n_components)
        pairs = (units, inputs), (units, units), (outputs, units), (outputs, inputs)
        net = torch.nn.ModuleList(MaskedLinear(a[:, None] >= b) for a, b in pairs)
        net[3].weight.data.zero_()
        return net

    def _outputs(self, z: Any) -> Any:
        """Logits, means and log scales, each (rows, components, columns)"""
        import torch

        x, (first, second, top, direct) = torch.cat([z, z.asinh(), z.square().log1p()], 1), self.net
        h = first(x).relu()
        out = top(h + second(h).relu()) + direct(x)
        return out.view(len(z), 3, self.n_components, -1).unbind(1)

    def _log_p(self, z: Any) -> Any:
        from torch.nn.functional import softplus

        logits, means, log_scales = self._outputs(z)
        t = (z[:, None, self.n_context :] - means) * (-log_scales).exp()
        return (logits.log_softmax(1) - log_scales - t - 2 * softplus(-t)).logsumexp(1).sum(1)

    def _sample(self, known: np.ndarray, n: int) -> np.ndarray:
        import torch

        z, c = torch.zeros(n, len(self.mean)), self.n_context
        z[:, :c] = torch.tensor(known)
        with torch.no_grad():
            for j in range(len(self.mean) - c):
                logits, means, log_scales = (each[:, :, j] for each in self._outputs(z))
                draws = means + log_scales.exp() * torch.rand(n, 1).logit(1e-7)
                z[:, c + j] = draws.gather(1, logits.softmax(1).multinomial(1))[:, 0]
        return z[:, c:].double().numpy()


class SplineFlow(Neural):
    """zuko's NSF: three autoregressive transforms, each with two hidden layers of 128 units"""

    learning_rate = 2e-3

    def _build(self, width: int) -> Any:
        from zuko.flows import NSF

        return NSF(width - self.n_context, self.n_context, transforms=3, hidden_features=(128, 128))

    def _log_p(self, z: Any) -> Any:
        c = self.n_context
        return self.net(z[:, :c] if c else None).log_prob(z[:, c:])

    def _sample(self, known: np.ndarray, n: int) -> np.ndarray:
        import torch

        return self.net(torch.tensor(known).float()).sample((n,)).double().numpy()


PEERS = {"MADE": Made, "NSF": SplineFlow, "GaussianMixture": Gaussians}
