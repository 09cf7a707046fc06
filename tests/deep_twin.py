"""The deep networks in plain float64 NumPy, for bits and labels. It reads only the flat parameters
and what the fit decided: the orderings, and each column's offset."""

import itertools

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

import nade

SHORT = {"max_iter": 1, "early_stopping": False, "solver": nade.Adam(1e-6), "batch_size": 512}


def jittered(X, widths=(5, 5, 3), scale=0.5, **options):
    """A model in which every weight matters. Its parameters are exact in float32."""
    options = SHORT | {"dtype": "float64", "random_state": 0} | options
    if "image_shape" not in options and "ordering" not in options:
        options.setdefault("n_orderings", 3)
    if "image_shape" not in options and isinstance(X, np.ndarray) and X.dtype.kind == "i":
        labels = np.flatnonzero((X.max(axis=0) > 1) & (X.max(axis=0) < 5)).tolist()
        options.setdefault("columns", dict.fromkeys(labels, "categorical"))
    model = nade.DeepNADE(widths, **options).fit(X)
    noise = np.random.default_rng(0).normal(0, scale, len(model.parameters_))
    return model.with_parameters(noise.astype(np.float32))


class Twin:
    def __init__(self, model):
        layout = model._fitted.network.layout
        self.orderings, self.offsets = model.orderings_.astype(int), layout.offsets
        self.widths, self.image = model.hidden_layer_sizes, model.image_shape
        self.agnostic = model.image_shape is None and str(model.ordering) == "any"
        self.n_labels = [0 if c.kind == "binary" else c.n_outcomes for c in model.columns_]
        self.channels = (*self.image, 1)[2] if self.image else len(self.n_labels)
        self.rest = model.parameters_.astype(np.float64)

        first = self.widths[0]
        self.c = self.take(first)
        by_column = [self.take(max(n, 2), first) for n in self.n_labels]
        self.flags, self.W = [rows[0] for rows in by_column], [rows[1:] for rows in by_column]
        self.window = self.take(len(self.W[0]), len(self.neighbours()), first)
        self.layers = [
            (self.take(width), self.take(5 if self.image else 1, below, width))
            for below, width in itertools.pairwise(self.widths)
        ]
        self.U = [self.take(n or 1, self.widths[-1]) for n in self.n_labels[: self.channels]]
        self.b = [self.take(n or 1) for n in self.n_labels]
        assert not len(self.rest)

    def take(self, *shape):
        taken, self.rest = np.split(self.rest, [np.prod(shape)])
        return taken.reshape(shape)

    def neighbours(self):
        """(its own channel, down, right, the other's channel) for the earlier variables near a
        variable"""
        reach, channels = 3 if self.channels == 1 else 2, range(self.channels if self.image else 0)
        near = itertools.product(channels, range(-reach, 1), range(-reach, reach + 1), channels)
        return [tap for tap in near if tap[1:] < (0, 0, tap[0])]

    def inputs(self, X, j):
        if not self.n_labels[j]:
            return X[:, [j]] - self.offsets[j]
        return np.delete(np.eye(self.n_labels[j]), int(self.offsets[j]), 1)[X[:, j].astype(int)]

    def first_sum(self, X, j, known):
        z = np.tile(self.c + (0 if self.agnostic else self.flags[j]), (len(X), 1))
        for k in known:
            z += self.inputs(X, k) @ self.W[k] + (self.flags[k] if self.agnostic else 0)
        return z

    def log_p(self, X, j, top):
        logits = top @ self.U[j % self.channels].T + self.b[j]
        logits = logits if self.n_labels[j] else np.c_[np.zeros(len(X)), logits]
        return log_softmax(logits, axis=1)[np.arange(len(X)), X[:, j].astype(int)]

    def conditional(self, X, j, known):
        """log p(column j | the known columns), of a table"""
        h = swish(self.first_sum(X, j, known))
        for bias, (matrix,) in self.layers:
            h = swish(h @ matrix + bias) + (h if len(matrix) == len(bias) else 0)
        return self.log_p(X, j, h)

    def chain(self, X, order, known=()):
        """log p(the columns in this order | the known ones)"""
        return sum(self.conditional(X, j, [*known, *order[:t]]) for t, j in enumerate(order))

    def pixels(self, X):
        """Each variable's log-probability, of an image"""
        shape = (*self.image[:2], self.channels)
        variables = {place: j for j, place in enumerate(np.ndindex(shape))}
        h = {}
        for (y, x, channel), j in variables.items():
            z = self.first_sum(X, j, range(j))
            for tap, (own, down, right, other) in enumerate(self.neighbours()):
                if own == channel and (source := (y + down, x + right, other)) in variables:
                    z += self.inputs(X, variables[source]) @ self.window[:, tap]
            h[y, x, channel] = swish(z)
        for (bias, matrices), dilation in zip(self.layers, itertools.cycle([1, 2, 4, 1, 2, 1])):
            d, below, h = min(dilation, max(shape[1] // 4, 1)), h, {}
            for y, x, channel in variables:
                taps = [(y, x), (y, x - d), (y - d, x + d), (y - d, x), (y - d, x - d)]
                read = zip([(*tap, channel) for tap in taps], matrices, strict=True)
                z = bias + sum(
                    below[place] @ matrix for place, matrix in read if place in variables
                )
                skip = below[y, x, channel] if matrices.shape[1] == len(bias) else 0
                h[y, x, channel] = swish(z) + skip
        return np.transpose([self.log_p(X, j, h[place]) for place, j in variables.items()])

    def score(self, X):
        if self.image:
            return self.pixels(X).sum(axis=1)
        return log_mean_exp([self.chain(X, order) for order in self.orderings])


def swish(z):
    return z * expit(z)


def log_mean_exp(scores):
    return logsumexp(scores, axis=0) - np.log(len(scores))


def all_states(*axes):
    return np.array(list(itertools.product(*axes)), float)


def counts_of(rows, states):
    """How often each state occurs. Every row must be one of them."""
    both = np.nan_to_num(np.vstack([states, rows]), nan=-99)
    distinct, codes = np.unique(both, axis=0, return_inverse=True)
    assert len(distinct) == len(states)
    codes = codes.ravel()
    return np.bincount(codes[len(states) :], minlength=len(states))[codes[: len(states)]]
