"""The level of every public test and the coverage of every public interval, over one grid of ordinary data.

``make validate`` runs it all. A method joins by one function in ``entries/``; see `validation.entry`.
"""
