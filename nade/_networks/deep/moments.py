"""The moments behind a deep network's Kronecker factors, read off a pass that has been probed."""

import numpy as np

from nade._core.masked import Masked
from nade._core.ordered import OrderedPass
from nade._networks.deep.kronecker import Layer
from nade._networks.deep.layout import Layout
from nade._utils.arrays import Reals
from nade._utils.linalg import product
from nade._utils.threads import SERIAL

# Of the (place, row) pairs in one block of an ordered pass, so many are enough.
N_PAIRS = 1024


def of_masked(layout: Layout, probed: Masked, sums: Reals) -> list[Reals]:
    kept = [probed.stack.kept(k).reshape(2, -1, width) for k, width in enumerate(layout.widths)]
    x = probed.values
    x[0] = 1
    diagonal = product(np.square(x), np.square(kept[0][1]))
    inputs = [x[1:].T, *(h for h, _ in kept)]
    return _assembled(layout, sums, diagonal, inputs, [g for _, g in kept])


def of_ordered(
    layout: Layout, probed: OrderedPass, sums: Reals, rng: np.random.Generator
) -> list[Reals]:
    kept, x = [probed.stack.kept(k) for k in range(len(layout.widths))], probed.values
    n_rows, place_of = x.shape[1], np.argsort(layout.orderings[0])
    feature_places = np.append(place_of, -1)[layout.feature_variables]
    # A running sum's weight has the curvature of all later places, and a flag that of its own.
    squares = np.square(kept[0][1][layout.slots])
    later = np.zeros_like(squares, shape=(len(squares) + 1, *squares.shape[1:]))
    np.cumsum(squares[::-1], axis=0, out=later[-2::-1])
    x[0] = 1
    diagonal = np.zeros(layout.shapes[0], x.dtype)
    for row in range(n_rows):
        diagonal[: len(x)] += np.square(x[:, row, None]) * later[feature_places + 1, row]
    diagonal[layout.flags] = squares.sum(axis=1)[place_of]

    # Places are drawn by their curvature, which on an image lies mostly in a few of them.
    odds = squares.sum(axis=2, dtype=np.float64).ravel()
    odds += 0.2 * odds.mean() + 1e-300
    n_pairs = min(N_PAIRS, 4 * len(odds))
    points = (np.arange(n_pairs) + rng.random()) * (odds.sum() / n_pairs)
    picked = np.searchsorted(np.cumsum(odds)[:-1], points)
    places, rows = np.divmod(picked, n_rows)
    factors = np.sqrt(odds.sum() / n_pairs / odds[picked]).astype(x.dtype)[:, None]
    slots = layout.slots[places]
    gradients = [g[slots, rows] * factors for _, g in kept]

    seen = x.T[rows] * (feature_places < places[:, None])
    seen[np.arange(n_pairs), layout.flags[layout.orderings[0][places]]] = 1
    patches = x[layout.window[places], rows[:, None]] * (layout.window[places] >= 0)
    diagonal[len(x) :] = product(np.square(patches).T, np.square(gradients[0]))
    inputs = [np.hstack([seen[:, 1:], patches])]
    for taps, (h, _) in zip([*layout.taps[1:], layout.taps[0]], kept, strict=True):
        inside = taps[:, 0] <= places[:, None] // layout.run
        read = h[np.where(inside, slots[:, None] - taps[:, 1], slots[:, None]), rows[:, None]]
        inputs.append((read * inside[:, :, None]).reshape(n_pairs, -1))
    return _assembled(layout, sums, diagonal, inputs, gradients)


def _assembled(
    layout: Layout, sums: Reals, diagonal: Reals, inputs: list[Reals], gradients: list[Reals]
) -> list[Reals]:
    *_, hidden_sums, curvature = layout.split(sums)
    norms = np.linalg.norm(gradients[-1], axis=1, keepdims=True)
    pairs = zip(inputs, [*gradients, norms], strict=True)
    layers = [part for x, g in pairs for part in Layer.of(x, g, SERIAL)]
    return [curvature.copy(), hidden_sums.copy(), diagonal, *layers]
