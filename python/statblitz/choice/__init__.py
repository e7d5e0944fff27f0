"""Discrete choice: multinomial, mixed and sparse mixed logit, on data with one row for each alternative."""

from statblitz._storage import publish
from statblitz.choice._mixed import MixedLogit
from statblitz.choice._multinomial import MultinomialLogit
from statblitz.choice._reshape import wide_to_long
from statblitz.choice._sparse import SparseMixedLogit
from statblitz.choice._willingness import WillingnessToPay

__all__ = ["MixedLogit", "MultinomialLogit", "SparseMixedLogit", "WillingnessToPay", "wide_to_long"]
publish(__name__)
