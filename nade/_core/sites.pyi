from collections.abc import Mapping, Sequence

class Head: ...

class Sites:
    n_sites: int
    n_inputs: int
    n_outputs: int
    n_direct: int
    def __init__(
        self,
        order: Sequence[int],
        offsets: Sequence[float],
        heads: Mapping[int, Head],
        bernoulli: Head,
        context: Sequence[int] = ...,
        extra: Mapping[int, int] | None = None,
    ) -> None: ...
    def input_counts(self) -> list[int]: ...
    def output_counts(self) -> list[int]: ...
