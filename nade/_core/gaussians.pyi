from nade._core.sites import Head

class Gaussians(Head):
    def __init__(self, head: object) -> None: ...
