"""Which kind of table a user has given."""

from typing import Any

import numpy as np

from mvgen.data.blocks import Blocks, Mapped, is_large_and_mapped
from mvgen.data.chunks import Chunks, is_chunks


def as_blocks(X: Any) -> Blocks | None:
    """None for a table that is simply in memory."""
    if isinstance(X, np.ndarray) or (hasattr(X, "iloc") and not hasattr(X, "dask")):
        return Mapped(X) if is_large_and_mapped(X) else None
    if type(X).__module__.partition(".")[0] == "dask":
        from mvgen.data.dask_blocks import DaskBlocks

        return DaskBlocks(X)
    return Chunks(X) if is_chunks(X) else None
