"""The mixed tables, each as training rows and test rows.

adult, shoppers (Sakar et al. 2019) and red wine are from the UCI repository; california is from
Pace and Barry 1997, diamonds from ggplot2, and taxis from New York's Taxi and Limousine Commission.
"""

from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split


def load_frames(directory: Path, name: str) -> list[pd.DataFrame]:
    """A table that comes whole has a random fifth held out."""
    if name == "adult":
        reading = {"header": None, "na_values": "?", "skipinitialspace": True, "comment": "|"}
        paths = (directory / f"adult-{part}.csv" for part in ("train", "test"))
        parts = [pd.read_csv(path, **reading).rename(columns=str) for path in paths]
        return [part.assign(**{"14": part["14"].str.rstrip(".")}) for part in parts]
    if name in ("shoppers", "california"):
        return [pd.read_csv(directory / f"{name}-{part}.csv.gz") for part in ("train", "test")]
    times = ["pickup", "dropoff"] if name == "taxis" else None
    whole = pd.read_csv(directory / f"{name}.csv.gz", parse_dates=times)
    return train_test_split(whole, test_size=0.2, random_state=0)


def as_categories(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """With text as categories, as gradient boosting wants it"""
    texts = frames[0].select_dtypes(exclude=["number", "bool", "datetime"])
    dtypes = {name: pd.CategoricalDtype(texts[name].dropna().unique()) for name in texts}
    known = ({n: f[n].where(f[n].isin(d.categories)) for n, d in dtypes.items()} for f in frames)
    return [frame.assign(**own).astype(dtypes) for frame, own in zip(frames, known, strict=True)]
