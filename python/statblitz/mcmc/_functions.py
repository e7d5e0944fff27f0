"""The user's density and gradient, which are Python functions or compiled ones."""

import re
from typing import Any

from scipy import LowLevelCallable

_SIGNATURES = {"log_density": "double (int, double *{})", "gradient": "void (int, double *, double *{})"}


def _bare(signature: str) -> str:
    """Without what makes no difference to the caller: spaces, names, and qualifiers other than on the
    gradient's output, where ``const`` would mean that the two arrays are the other way round."""
    result, _, arguments = signature.partition("(")
    types = []
    for place, argument in enumerate(arguments.rstrip(") ").split(",")):
        kind, star, rest = argument.partition("*")
        words = kind.split()
        words = [word for word in words if word != "const" or (place == 2 and "double" in words)]
        is_named = words[:1] == ["int"] and len(words) == 2 and words[1] not in ("long", "short", "unsigned")
        types.append(" ".join(words[:1] if is_named else words) + star + re.sub(r"[\w\s]", "", rest))
    return f"{result.strip()}({','.join(types)})"


def check_function(name: str, function: Any) -> Any:
    """A Python callable, or the capsule of a compiled one."""
    if isinstance(function, LowLevelCallable):
        allowed = [_SIGNATURES[name].format(data) for data in ("", ", void *")]
        if _bare(function.signature) not in map(_bare, allowed):
            raise ValueError(
                f"A compiled {name} must have the signature {' or '.join(allowed)}, in which x may be const; "
                f"got {function.signature}."
            )
        return tuple.__getitem__(function, 0)
    if not callable(function):
        raise TypeError(f"{name} must be a function or a scipy.LowLevelCallable, got {function!r}.")
    return function
