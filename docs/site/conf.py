"""Sphinx's settings. `make docs` runs it on the sources that pages.py gathers."""

import statblitz

project, release = "statblitz", statblitz.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinxcontrib.mermaid",
]

html_theme, html_title = "furo", "statblitz"
html_static_path, html_css_files = ["wide.css"], ["wide.css"]
html_show_copyright = html_show_sphinx = html_copy_source = False

myst_heading_anchors = 3
myst_fence_as_directive = ["mermaid"]  # the browser fetches the script that draws these
smartquotes = False  # it would turn the -- of an option into a dash
# Docstrings that we inherit point into scikit-learn's own manual.
suppress_warnings = ["ref.ref", "ref.term"]

default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give types in words
autodoc_preserve_defaults = True
autosummary_generate = False
napoleon_google_docstring = napoleon_use_rtype = False
napoleon_use_ivar = True
