from enum import IntEnum

class Role(IntEnum):
    FREE = 0
    KNOWN = 1
    PRESENT = 2
    RANKED = 3
    QUANTILE = 4
    CONTINUED = 5
