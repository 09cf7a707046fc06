"""The binary benchmark sets, and the test figures published for them, in nats per row.

The files are laid out as in https://github.com/UCLA-StarAI/Density-Estimation-Datasets.
Data: Larochelle and Murray 2011; Salakhutdinov and Murray 2008 and LeCun et al. (MNIST);
Lowd and Davis 2010; Van Haaren and Davis 2012.
"""

from pathlib import Path

import numpy as np

# Uria et al., JMLR 2016, and Germain et al., ICML 2015 (MADE). "best" also covers Gregor et al.,
# ICML 2014, and Bornschein et al., ICML 2016.
PAPER_SETS = ("adult", "connect4", "dna", "mushrooms", "nips", "ocr_letters", "web")
_PAPER = {
    "mixture": (20.44, 23.41, 98.19, 14.46, 290.02, 40.56, 30.16, 137.64),
    "ensemble": (13.19, 12.58, 82.31, 9.69, 272.39, 27.32, 27.87, 85.10),
    "RBM": (16.26, 22.66, 96.74, 15.15, 277.37, 43.05, 29.38, 86.34),
    "NADE": (13.19, 11.99, 84.81, 9.81, 273.08, 27.22, 28.39, 88.33),
    "MADE": (13.12, 11.90, 79.66, 9.68, 277.28, 28.34, 28.25, 86.64),
    "best": (13.12, 11.68, 79.66, 9.40, 271.11, 26.43, 27.87, 79.20),
}
# Peharz et al., UAI 2019: MADE with 8 orders
_MADE = {
    "nltcs": 6.04,
    "msnbc": 6.06,
    "plants": 12.32,
    "baudio": 38.95,
    "accidents": 26.42,
    "tretail": 10.81,
    "msweb": 9.59,
    "book": 33.95,
    "cwebkb": 149.59,
    "ad": 13.65,
}
PUBLISHED = {
    name: {model: figures[i] for model, figures in _PAPER.items()}
    for i, name in enumerate((*PAPER_SETS, "binarized_mnist"))
} | {name: {"MADE": figure} for name, figure in _MADE.items()}


def load(directory: Path | str, name: str) -> tuple[np.ndarray, ...]:
    """The training, validation and test rows"""
    return tuple(
        np.loadtxt(Path(directory, name, f"{name}.{part}.data"), np.uint8, delimiter=",")
        for part in ("train", "valid", "test")
    )


def summary(losses: np.ndarray) -> str:
    """The mean, and its standard error over the rows"""
    return f"{losses.mean():.2f} ± {losses.std() / np.sqrt(len(losses)):.2f}"
