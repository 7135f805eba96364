"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

from sklearn_tame import __version__ as release  # noqa: F401

project = "sklearn_tame"
copyright = "the sklearn_tame developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
html_theme = "pydata_sphinx_theme"
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,_SetOutputMixin"}
autodoc_typehints = "none"
numpydoc_show_class_members = False
templates_path = ["_templates"]
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "abort_on_example_error": True,
}
