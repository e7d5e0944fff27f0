"""Hash functions over whole columns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool, check_choice, check_int
from statblitz._base.typing import IntArray
from statblitz._input import as_array, is_frame
from statblitz._runtime.context import native_context
from statblitz._statblitz import hashing as core
from statblitz.hashing._columns import core_column

_LARGEST_DIAGONAL = 6_074_000_999  # the largest s with s (s + 1) / 2 < 2^64


def _digests(keys: Any, digest: core.Digest, seed: int, dtype: Any) -> Any:
    if is_frame(keys):
        raise TypeError("keys must be one column, not a table. FeatureHasher takes tables.")
    if isinstance(keys, str | bytes) or not hasattr(keys, "__iter__"):
        return _digests([keys], digest, seed, dtype).item()
    is_array = isinstance(keys, np.ndarray)
    column = core_column(keys.ravel() if is_array else keys, "keys")
    with native_context() as context:
        hashes = core.digests(column, digest, seed, context).astype(dtype, copy=False)
    return hashes.reshape(keys.shape) if is_array else hashes


def murmur3_32(keys: Any, seed: int = 0, *, signed: bool = False) -> Any:
    """MurmurHash3 (x86, 32 bits) of each key.

    Parameters
    ----------
    keys : str, bytes, number, or a list, array, or pandas, polars or Arrow column of them
        Text is hashed as UTF-8, and a number as its decimal text, so 7, 7.0 and "7" hash alike. A missing
        key raises.
    seed : int, default=0
        From 0 to 2**32 - 1.
    signed : bool, default=False
        Return int32, as scikit-learn's ``murmurhash3_32`` does, and not uint32.

    Returns
    -------
    int for one key, otherwise an array.

    Examples
    --------
    >>> from statblitz.hashing import murmur3_32
    >>> hex(murmur3_32("Hello, world!", seed=0x9747B28C))
    '0x24884cba'
    >>> murmur3_32(["foo", b"foo"], signed=True).tolist()
    [-156908512, -156908512]
    """
    dtype = np.int32 if check_bool("signed", signed) else np.uint32
    return _digests(keys, core.Digest.murmur3_32, check_int("seed", seed, 0, 2**32 - 1), dtype)


def fnv1a(keys: Any, bits: int = 32) -> Any:
    """The FNV-1a hash of each key.

    Parameters
    ----------
    keys : str, bytes, number, or a list, array, or pandas, polars or Arrow column of them
        Read as in `murmur3_32`.
    bits : {32, 64}, default=32

    Returns
    -------
    int for one key, otherwise an array of uint32 or uint64.

    Examples
    --------
    >>> from statblitz.hashing import fnv1a
    >>> hex(fnv1a("foobar")), hex(fnv1a("foobar", bits=64))
    ('0xbf9cf968', '0x85944171f73967e8')
    """
    if check_choice("bits", check_int("bits", bits), (32, 64)) == 32:
        return _digests(keys, core.Digest.fnv1a_32, 0, np.uint32)
    return _digests(keys, core.Digest.fnv1a_64, 0, np.uint64)


def term_codes(
    tokens: list[bytes], pair_keys: IntArray, hash: str, terms: IntArray, salt: bytes = b""
) -> IntArray:
    """The signed hashes of the given terms of a dictionary, in which the pairs follow the tokens."""
    function = fnv1a if hash == "fnv1a" else murmur3_32
    singles = terms < len(tokens)
    keys = pair_keys[terms[~singles] - len(tokens)].view(np.uint32)
    used, place = np.unique(np.concatenate([terms[singles], keys]), return_inverse=True)
    own, members = np.split(function([salt + tokens[k] for k in used.tolist()])[place], [singles.sum()])
    codes = np.empty(len(terms), np.uint32)
    codes[singles] = own
    codes[~singles] = core.pair_codes(core.PairHash[hash], members[::2], members[1::2])
    return codes.view(np.int32).astype(np.int64)


def _naturals(name: str, values: ArrayLike) -> Any:
    array = as_array(values, name)
    if array.dtype.kind not in "biu":  # NumPy reads [1, 2**63] as floats
        array = np.asarray(values, dtype=object)
        if not all(isinstance(value, int | np.integer) for value in array.flat):
            raise TypeError(f"{name} must hold integers only.")
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < 2**64:
        raise ValueError(f"{name} must lie between 0 and 2**64 - 1.")
    return array.astype(np.uint64, copy=False)


def cantor_pair(a: ArrayLike, b: ArrayLike, *, overflow: str = "raise") -> Any:
    """Cantor's pairing (a + b)(a + b + 1)/2 + b, which gives each pair of naturals a number of its own.

    Parameters
    ----------
    a, b : int or array-like of int
        From 0 to 2**64 - 1. They are broadcast against each other.
    overflow : {"raise", "wrap"}, default="raise"
        For a result of 2**64 or more: raise OverflowError, or return the exact result modulo 2**64.

    Returns
    -------
    int for two scalars, otherwise an array of uint64.

    Examples
    --------
    >>> from statblitz.hashing import cantor_pair
    >>> cantor_pair([0, 1, 0, 47], [0, 0, 1, 32]).tolist()
    [0, 1, 2, 3192]
    """
    wraps = check_choice("overflow", overflow, ("raise", "wrap")) == "wrap"
    first, second = _naturals("a", a), _naturals("b", b)
    if any(1 != m != n != 1 for m, n in zip(first.shape[::-1], second.shape[::-1], strict=False)):
        raise ValueError(
            f"a and b must broadcast together, but have shapes {first.shape} and {second.shape}."
        )
    one = np.uint64(1)
    with np.errstate(over="ignore"):
        diagonal = first + second
        # s (s + 1) / 2 = (s | 1) ceil(s / 2), and the half is found without the 65th bit of s.
        result = (diagonal | one) * ((first | second) - ((first ^ second) >> one)) + second
    if not wraps and np.any((diagonal < first) | (diagonal > _LARGEST_DIAGONAL) | (result < second)):
        raise OverflowError(
            "A Cantor pair does not fit in 64 bits. Pass overflow='wrap' to reduce it modulo 2**64."
        )
    return result if result.ndim else int(result)
