BLOCK_ROWS: int
AVAILABLE: tuple[str, ...]
IN_USE: str
