"""The mixed tables, each as training rows and test rows.

From the UCI repository: adult-train.csv, adult-test.csv and mushroom.csv. From seaborn-data:
taxis.csv.gz (New York's Taxi and Limousine Commission) and diamonds.csv.gz (ggplot2). As split in
fangliancheng/TabGEN-ICL: shoppers- (Sakar et al. 2019) and california- (Pace and Barry 1997)
train.csv.gz and test.csv.gz.

red_wine.csv, from UCI too, has the 11 measurements and a column "fold" that gives each row's test
fold. Only the RNADE authors' own ten folds compare with their figures.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

TABLES = ("taxis", "diamonds", "california", "shoppers", "adult", "mushroom")


def load(directory: Path, name: str) -> list[pd.DataFrame]:
    """A table that comes whole has a random fifth held out."""
    if name == "adult":
        reading = {"header": None, "na_values": "?", "skipinitialspace": True, "comment": "|"}
        paths = (directory / f"adult-{part}.csv" for part in ("train", "test"))
        parts = [pd.read_csv(path, **reading).rename(columns=str) for path in paths]
        return [part.assign(**{"14": part["14"].str.rstrip(".")}) for part in parts]
    if name in ("shoppers", "california"):
        return [pd.read_csv(directory / f"{name}-{part}.csv.gz") for part in ("train", "test")]
    if name == "mushroom":
        whole = pd.read_csv(directory / "mushroom.csv", na_values="?")
    else:
        times = ["pickup", "dropoff"] if name == "taxis" else None
        whole = pd.read_csv(directory / f"{name}.csv.gz", parse_dates=times)
    return train_test_split(whole, test_size=0.2, random_state=0)


def wine_folds(directory: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each fold's training and test rows, standardised on the former"""
    table = pd.read_csv(directory / "red_wine.csv")
    folds, rows = table.pop("fold").to_numpy(), table.to_numpy()
    for fold in np.unique(folds):
        held = folds == fold
        standard = (rows - rows[~held].mean(axis=0)) / rows[~held].std(axis=0)
        yield standard[~held], standard[held]


def plain(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """Numbers, and categories that all the frames share. A time becomes its seconds, its hour and
    its distance from the first column of times."""
    whole = pd.concat(frames, keys=range(len(frames))).rename(columns=str)
    times = whole.select_dtypes("datetime")
    for k, name in enumerate(times):
        whole[name] = (times[name] - pd.Timestamp(0)).dt.total_seconds()
        whole[f"{name} hour"] = times[name].dt.hour
        if k:
            whole[f"{name} lag"] = whole[name] - whole[times.columns[0]]
    whole = whole.astype(dict.fromkeys(whole.select_dtypes(exclude="number"), "category"))
    return [whole.loc[k] for k in range(len(frames))]
