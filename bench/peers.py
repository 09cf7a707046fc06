"""The same model in PyTorch, JAX and Numba, each in the fastest forms that we could write.

A peer is built from float32 weights (W, U, b, c). It maps "score" and "gradient" to its variants,
which take rows of float32 bits. A gradient is that of the mean score, in the order c, W, U, b.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Variants = dict[str, dict[str, Callable[[np.ndarray], np.ndarray]]]


def flat(dc: Any, dW: Any, dU: Any, db: Any) -> np.ndarray:
    """dW is by input, as (D, H)."""
    return np.concatenate([np.asarray(part).ravel() for part in (dc, dW, dU, db)])


def in_batches(function: Callable[..., Any], size: int, mean: bool = False) -> Callable[..., Any]:
    """Batches that keep the hidden state in cache"""

    def run(X: np.ndarray) -> np.ndarray:
        parts = [np.asarray(function(part)) for part in np.split(X, len(X) // min(size, len(X)))]
        return np.mean(parts, axis=0) if mean else np.concatenate(parts)

    return run


def with_batch_sizes(scores: dict[str, Any], gradients: dict[str, Any]) -> Variants:
    return {
        task: {
            f"{name}, batches of {size}": in_batches(function, size, mean=task == "gradient")
            for name, function in functions.items()
            for size in (64, 256)
        }
        for task, functions in {"score": scores, "gradient": gradients}.items()
    }


def pytorch(W: np.ndarray, U: np.ndarray, b: np.ndarray, c: np.ndarray) -> Variants:
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

    torch.set_num_threads(1)
    tc, tW, tU, tb = (torch.tensor(np.ascontiguousarray(a)) for a in (c, W.T, U, b))

    def walk(v: Any) -> tuple[Any, Any]:
        a, z = tc.repeat(v.shape[1], 1), torch.empty_like(v)
        h = torch.empty_like(a)
        for v_i, z_i, w, u in zip(v, z, tW, tU, strict=True):
            torch.mv(torch.sigmoid(a, out=h), u, out=z_i)
            a.addr_(v_i, w)
        return a, z + tb[:, None]

    @torch.inference_mode()
    def score(X: np.ndarray) -> Any:
        v = torch.from_numpy(X.T.copy())
        return -cross_entropy(walk(v)[1], v, reduction="none").sum(0)

    @torch.inference_mode()
    def gradient(X: np.ndarray) -> np.ndarray:
        """By hand, walking back: several times faster than autograd through the loop."""
        v = torch.from_numpy(X.T.copy())
        a, z = walk(v)
        e = (v - z.sigmoid()) / len(X)
        da, h = torch.zeros_like(a), torch.empty_like(a)
        dW, dU = torch.empty_like(tW), torch.empty_like(tU)
        for i in reversed(range(len(v))):
            torch.mv(da.T, v[i], out=dW[i])
            torch.sigmoid(a.addr_(v[i], tW[i], alpha=-1), out=h)
            torch.mv(h.T, e[i], out=dU[i])
            da.addcmul_(h.addcmul_(h, h, value=-1).mul_(tU[i]), e[i, :, None])
        return flat(da.sum(0), dW, dU, e.sum(1))

    return with_batch_sizes({"loop": score}, {"loop": gradient})


def jax_(W: np.ndarray, U: np.ndarray, b: np.ndarray, c: np.ndarray) -> Variants:
    import jax
    import jax.numpy as jnp

    weights = tuple(map(jnp.asarray, (c, W.T, U, b)))

    def walk(weights: Any, v: Any) -> tuple[Any, Any]:
        def site(a: Any, inputs: Any) -> tuple[Any, Any]:
            v_i, w, u = inputs
            return a + v_i[:, None] * w, jax.nn.sigmoid(a) @ u

        a, z = jax.lax.scan(site, jnp.tile(weights[0], (v.shape[1], 1)), (v, *weights[1:3]))
        return a, z + weights[3][:, None]

    @jax.jit
    def score(weights: Any, X: Any) -> Any:
        return jax.nn.log_sigmoid((2 * X.T - 1) * walk(weights, X.T)[1]).sum(0)

    @jax.jit
    def by_hand(weights: Any, X: Any) -> Any:
        def site(state: Any, inputs: Any) -> tuple[Any, Any]:
            (a, da), (v_i, e_i, w, u) = state, inputs
            a = a - v_i[:, None] * w
            h = jax.nn.sigmoid(a)
            return (a, da + e_i[:, None] * u * h * (1 - h)), (v_i @ da, e_i @ h)

        a, z = walk(weights, X.T)
        e = (X.T - jax.nn.sigmoid(z)) / len(X)
        start, inputs = (a, jnp.zeros_like(a)), (X.T, e, *weights[1:3])
        (_, da), (dW, dU) = jax.lax.scan(site, start, inputs, reverse=True)
        return da.sum(0), dW, dU, e.sum(1)

    automatic = jax.jit(jax.grad(lambda weights, X: score(weights, X).mean()))
    return with_batch_sizes(
        {"scan": lambda X: score(weights, X)},
        {
            "by hand": lambda X: flat(*by_hand(weights, X)),
            "grad": lambda X: flat(*automatic(weights, X)),
        },
    )


def numba_(W: np.ndarray, U: np.ndarray, b: np.ndarray, c: np.ndarray) -> Variants:
    """Skips zeros, as a loop can: h changes only after a 1."""
    import numba

    compiled = numba.njit(fastmath=True, error_model="numpy")
    one, weights = np.float32(1), (c, np.ascontiguousarray(W.T), U, b)

    @compiled
    def walk(v: Any, c: Any, W: Any, U: Any, b: Any, states: Any, z: Any) -> int:
        """Keeps h after each 1, and returns how many there were."""
        a, n = c.copy(), 0
        for i in range(len(v)):
            h, u, total = states[n], U[i], b[i]
            for k in range(len(c)):
                total += u[k] * h[k]
            z[i] = total
            if v[i]:
                n += 1
                for k in range(len(c)):
                    a[k] += W[i, k]
                    states[n, k] = one / (one + math.exp(-a[k]))
        return n

    @compiled
    def score(X: Any, c: Any, W: Any, U: Any, b: Any) -> Any:
        states, z = np.empty((len(b) + 1, len(c)), np.float32), np.empty(X.shape, np.float32)
        states[0] = one / (one + np.exp(-c))
        for row in range(len(X)):
            walk(X[row], c, W, U, b, states, z[row])
        return z

    @compiled
    def gradient(X: Any, c: Any, W: Any, U: Any, b: Any) -> Any:
        states, z = np.empty((len(b) + 1, len(c)), np.float32), np.empty_like(b)
        states[0] = one / (one + np.exp(-c))
        dc, dW, dU, db = np.zeros_like(c), np.zeros_like(W), np.zeros_like(U), np.zeros_like(b)
        for v in X:
            n, da = walk(v, c, W, U, b, states, z), np.zeros_like(c)
            for i in range(len(v) - 1, -1, -1):
                if v[i]:
                    n -= 1
                    for k in range(len(c)):
                        dW[i, k] += da[k]
                h, u, du, e = states[n], U[i], dU[i], v[i] - one / (one + math.exp(-z[i]))
                db[i] += e
                for k in range(len(c)):
                    du[k] += e * h[k]
                    da[k] += e * u[k] * h[k] * (one - h[k])
            dc += da
        return dc, dW, dU, db

    def log_p(X: np.ndarray) -> np.ndarray:
        t = (2 * X - 1) * score(X, *weights)
        return (np.minimum(t, 0) - np.log1p(np.exp(-np.abs(t)))).sum(axis=1)

    return {
        "score": {"loop": log_p},
        "gradient": {"loop": lambda X: flat(*gradient(X, *weights)) / len(X)},
    }


def made(D: int, H: int) -> Callable[[np.ndarray], np.ndarray]:
    """Scoring by another model: a one-layer ReLU MADE (Germain et al., 2015) of the same width, in
    PyTorch, with its masks applied beforehand."""
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

    mask = torch.arange(D)[:, None] <= torch.randint(D - 1, (H,))
    W, U = mask * torch.randn(D, H) / D**0.5, (~mask * torch.randn(D, H) / H**0.5).T.contiguous()
    b, c = torch.zeros(D), torch.zeros(H)

    @torch.inference_mode()
    def score(X: np.ndarray) -> Any:
        v = torch.from_numpy(X)
        z = torch.addmm(b, torch.addmm(c, v, W).relu_(), U)
        return -cross_entropy(z, v, reduction="none").sum(1)

    return in_batches(score, 1024)


PEERS = {"PyTorch": pytorch, "JAX": jax_, "Numba": numba_}
