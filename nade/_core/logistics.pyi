from nade._core.sites import Head

class Logistics(Head):
    def __init__(self, head: object) -> None: ...
