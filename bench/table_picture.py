"""Draws New York taxi trips beside the samples of a default NADE.

    python bench/table_picture.py --data DIR

DIR holds taxis.csv.gz, as for tables.py. The trips that are shown were held out of the fit.
"""

import argparse
from pathlib import Path

from frames import load

import nade

SHOWN = ["pickup", "fare", "tip", ("pickup", "dropoff"), ("distance", "fare"), ("fare", "total")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("docs/images/table.png"))
    args = parser.parse_args()
    train, test = load(args.data, "taxis")
    model = nade.NADE(random_state=0).fit(train)
    nade.plot.compare(model, test, columns=SHOWN, random_state=0).savefig(args.out, dpi=80)


if __name__ == "__main__":
    main()
