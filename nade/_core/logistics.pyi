from nade._core.sites import Head

ROUNDS_UP: float

class Logistics(Head):
    def __init__(self, head: object) -> None: ...
