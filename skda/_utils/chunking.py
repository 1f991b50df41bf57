"""Split large arrays into row chunks."""

from sklearn.utils import gen_batches

_CELLS_PER_CHUNK = 2**20


def make_row_slices(row_count: int, width: float) -> list[slice]:
    """Consecutive row slices of about 2**20 cells each, which bounds the size of a copy."""
    chunk_size = max(1, int(_CELLS_PER_CHUNK / max(width, 1)))
    if row_count <= chunk_size:  # gen_batches validates its arguments, which slows small inputs
        return [slice(0, row_count)] if row_count else []
    return list(gen_batches(row_count, chunk_size))


def make_cache_sized_slices(row_count: int, width: float) -> list[slice]:
    """Row slices that stay in the CPU cache over several passes."""
    return make_row_slices(row_count, min(16 * width, _CELLS_PER_CHUNK / 16))
