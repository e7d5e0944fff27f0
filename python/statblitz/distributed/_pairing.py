"""Cuts X and the other per-row inputs into blocks of the same rows, which one graph computes.

Dask optimises each collection by itself. It then joins their files into different partitions, and gives each
its own copy of a shuffle, whose order of rows depends on the scheduling.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._runtime.extras import needs_extra

with needs_extra("dask"):
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    from dask.base import compute, optimize
    from dask.core import get_deps
    from dask.dataframe.dispatch import concat
    from dask.delayed import delayed

_UNORDERED = re.compile("diskshuffle|shuffle-barrier")


def stack(blocks: Sequence[Any]) -> Any:
    """The rows of several blocks of one kind. Categories stay so, even if the blocks have different ones."""
    if isinstance(blocks[0], pd.DataFrame | pd.Series):
        return concat(list(blocks), ignore_index=True)
    return sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.concatenate(blocks)


def _is_frame(data: Any) -> bool:
    return isinstance(data, dd.DataFrame | dd.Series)


def _chunked_by_rows(data: Any, name: str, like: Any) -> Any:
    if _is_frame(data):
        return data
    if not isinstance(data, da.Array) or data.ndim not in (1, 2):
        raise TypeError(f"{name} must be a Dask array of one or two dimensions, a data frame or a series.")
    if isinstance(like, da.Array) and not np.isnan(like.shape[0] + data.shape[0]):
        if like.shape[0] != data.shape[0]:
            raise ValueError(f"X has {like.shape[0]} rows, but {name} has {data.shape[0]}.")
        data = data.rechunk({0: like.chunks[0]})
    return data.rechunk({1: -1}) if data.ndim == 2 else data


def _blocks(data: Any, optimized: bool) -> list[Any]:
    blocks = data.to_delayed(optimize_graph=optimized)
    return list(blocks if _is_frame(data) else blocks.ravel())


def _together(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _sources(block: Any) -> set[Any]:
    """The tasks that its collection starts from. A disk shuffle's new folder is none."""
    needs = get_deps(dict(block.dask))[0]
    return {key for key in needs if not needs[key] and "partd" not in str(key)}


def _shuffles(block: Any) -> set[str]:
    return set(
        filter(_UNORDERED.match, {key[0] if isinstance(key, tuple) else str(key) for key in block.dask})
    )


def _row_count(block: Any) -> int:
    return int(block.shape[0])


def _cut_like(first: list[Any], blocks: list[Any], name: str) -> list[Any]:
    """``blocks``, cut anew to the sizes of ``first``. It costs a pass."""
    sizes = compute(*([delayed(_row_count)(block) for block in own] for own in (first, blocks)))
    wanted, given = (np.cumsum([0, *own]) for own in sizes)
    if wanted[-1] != given[-1]:
        raise ValueError(f"X has {wanted[-1]} rows, but {name} has {given[-1]}.")
    result = []
    for begin, end in pairwise(wanted):
        overlapping = np.flatnonzero((given[1:] > begin) & (given[:-1] < end))
        pieces = [delayed(_rows)(blocks[k], max(begin - given[k], 0), end - given[k]) for k in overlapping]
        result.append(delayed(stack)(pieces) if pieces else delayed(_rows)(blocks[0], 0, 0))
    return result


def _rows(block: Any, begin: int, end: int) -> Any:
    return getattr(block, "iloc", block)[begin:end]


def paired_blocks(inputs: Mapping[str, Any]) -> list[Any]:
    """For each partition, a lazy tuple with a block of each input. The first is X."""
    collections = [_chunked_by_rows(data, name, inputs["X"]) for name, data in inputs.items()]
    if not any(map(_is_frame, collections)):
        collections = list(optimize(*collections))
    columns = [_blocks(data, optimized=len(inputs) == 1 and _is_frame(data)) for data in collections]
    for k, name in list(enumerate(inputs))[1:]:
        is_sorted = all(_is_frame(data) and data.known_divisions for data in (collections[0], collections[k]))
        if not is_sorted and _shuffles(columns[k][0]) != _shuffles(columns[0][0]):
            raise ValueError(
                f"X and {name} do not come from the same merge or shuffle, and each orders its rows anew. "
                "Pass both as columns of one Dask data frame, or persist that frame before you take them."
            )
    is_one_frame = len(inputs) > 1 and all(
        _is_frame(data) and len(own) == len(columns[0]) and _sources(own[0]) == _sources(columns[0][0])
        for data, own in zip(collections, columns, strict=True)
    )
    if is_one_frame:  # optimised as a whole, it reads only the columns that some input needs
        options = dict.fromkeys(["enforce_metadata", "align_dataframes", "transform_divisions"], False)
        return _blocks(
            dd.map_partitions(_together, *collections, meta=(None, object), **options), optimized=True
        )
    columns = [
        own if len(own) == len(columns[0]) else _cut_like(columns[0], own, name)
        for name, own in zip(inputs, columns, strict=True)
    ]
    return list(zip(*columns, strict=True))
