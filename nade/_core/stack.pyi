from nade._utils.arrays import Reals

class Stack:
    def kept(self, k: int) -> Reals: ...
