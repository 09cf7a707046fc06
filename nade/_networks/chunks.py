"""How a network cuts rows into tasks. The cuts never depend on the number of threads."""

from nade._core.dispatch import BLOCK_ROWS
from nade._utils.threads import chunk_slices

# A chunk takes a few milliseconds: long beside a call's overhead, short beside Ctrl-C's patience.
CHUNK_COST, MOST_CHUNK_ROWS = 2**27, 2**14


def rows_per_chunk(row_cost: int) -> int:
    """``row_cost`` is in multiply-adds."""
    return min(CHUNK_COST // row_cost, MOST_CHUNK_ROWS)


def even_chunks(n_rows: int, most: int) -> list[slice]:
    """Chunks of whole blocks and nearly equal length, each of about ``most`` rows or fewer."""
    if n_rows <= BLOCK_ROWS:
        return [slice(0, n_rows)]
    n_chunks = -(-n_rows // max(most, 1))
    return chunk_slices(n_rows, -(-n_rows // (n_chunks * BLOCK_ROWS)) * BLOCK_ROWS)
