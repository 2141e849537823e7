"""Builds the manual with Sphinx, from the checkout's root, so that links work here as on a repository's host.

uv run --group docs sphinx-build -W -c docs/site . build/site
"""

import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import steadfit

# The sidebar: each part's folder and pages. A page that is not listed here fails the build.
CONTENTS = {
    "Start here": ("docs/start/", "tutorial choosing from-lowess limits"),
    "Guides": ("docs/guides/", "curve sensor-logs fleet tables experiments baselines proof"),
    "The two papers": ("docs/papers/", "zhao-wan studies-poisoning peng-yang studies-perturbation"),
    "Reference": ("docs/reference/", "api commands outputs audit files model-file ../guides/dask"),
    "Classes and functions": ("docs/reference/python/", "default wrappers papers audit plots"),
    "How it works": ("docs/method/", "default-fit log-model screening certificates"),
    "The project": ("", "docs/accuracy docs/performance DESIGN CHANGELOG"),
}

project = "steadfit"
release = steadfit.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "DESIGN.md", "docs/**"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
highlight_language = "text"
smartquotes_action = "D"  # only dashes: quotation marks in docstrings are Python's

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3

default_role = "py:obj"  # `name` in a docstring becomes a link, if that name is documented
autodoc_default_options = {
    # scikit-learn's routing, and methods that serve the certificates
    "exclude-members": "get_metadata_routing, set_fit_request, set_score_request, centre, with_time, placed, unscaled",
}
autodoc_typehints = "none"
autosummary_generate = False
add_module_names = False
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"steadfit {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_extra_path = ["index.html"]
html_math_renderer = "mathml"
html_use_index = html_domain_indices = False  # the search finds every name
html_show_copyright = html_show_sourcelink = html_copy_source = False


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """The README is the front page. It gets the sidebar's lists here, since a repository's host would print them."""
    if name == root_doc:
        for caption, (folder, pages) in CONTENTS.items():
            entries = "\n".join(folder + page for page in pages.split())
            source[0] += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n{entries}\n```\n"


def write_mathml(writer: HTML5Translator, formula: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the pages need no script from another host."""
    block = isinstance(formula, nodes.math_block)
    spaced = re.sub(r"\\(log|ln) ", r"\\\1\\,", formula.astext())  # as in TeX, a thin space after these
    mathml = convert(spaced, display="block" if block else "inline")
    mathml = re.sub(r"<mo[^>]*>(&#x0002F;|&#x0007C;)</mo>", r"<mi>\1</mi>", mathml)  # and none around / and |
    writer.body.append(f'<div class="formula">{mathml}</div>' if block else mathml)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
