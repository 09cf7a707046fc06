"""BSDS300: 8 x 8 patches of the Berkeley Segmentation Data Set (Martin et al. 2001).

train.tar and test.tar hold its 200 and 100 photographs. The recipe is that of Uria et al. (2013).
"""

import tarfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

SIDE, N_TRAINING_IMAGES = 8, 180


def load(directory: Path, n_train: int, n_valid: int, n_test: int) -> list[np.ndarray]:
    """Training, validation and test patches, each from images of their own"""
    train, test = (_images(directory / f"{part}.tar") for part in ("train", "test"))
    parts = train[:N_TRAINING_IMAGES], train[N_TRAINING_IMAGES:], test
    return [
        _patches(images, n, np.random.default_rng(seed))
        for seed, (images, n) in enumerate(zip(parts, (n_train, n_valid, n_test), strict=True))
    ]


def _images(path: Path) -> list[np.ndarray]:
    with tarfile.open(path) as archive:
        files = (archive.extractfile(name) for name in sorted(archive.getnames()))
        return [np.asarray(Image.open(file).convert("L")) for file in files if file]


def _patches(images: list[np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
    """Dequantised, less their means, and without the last pixel, which the others then fix"""
    pixels, sources = np.empty((n, SIDE * SIDE)), rng.integers(len(images), size=n)
    for k, image in enumerate(images):
        windows, chosen = sliding_window_view(image, (SIDE, SIDE)), np.flatnonzero(sources == k)
        top, left = (rng.integers(size, size=len(chosen)) for size in windows.shape[:2])
        pixels[chosen] = windows[top, left].reshape(-1, SIDE * SIDE)
    pixels = (pixels + rng.random(pixels.shape)) / 256
    return (pixels - pixels.mean(axis=1, keepdims=True))[:, :-1]
