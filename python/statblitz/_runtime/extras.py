"""Optional dependencies, which are imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: a missing package gives an error that names the extra which installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"This needs {error.name}: install statblitz with its {extra!r} extra."
        raise ModuleNotFoundError(message, name=error.name) from error
