"""Sphinx's settings. The source folder is the repository, so links work here as on GitHub."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "Kernel Review"
extensions = ["myst_nb", "mathml", "pages", "slides"]

root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "data/**.md", "notebooks/solutions/*.ipynb"]
exclude_patterns = [".*", "site"]
templates_path = ["templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_mime_priority_overrides = [("html", "image/png", 0)]  # a figure's HTML form is for JupyterLab
nb_render_markdown_format = "myst"
suppress_warnings = ["myst.header"]  # a page that is also shown inside a lesson starts below H1

html_theme = "furo"
html_math_renderer = "mathml"
html_additional_pages = {"index": "index.html"}
html_static_path = ["static"]
html_css_files = ["site.css", "figures.css"]
html_js_files = ["figures.js"]  # Furo puts scripts at the end of the page
html_show_search_summary = False  # excerpts would quote folded answers, and need a server
html_copy_source = html_show_copyright = html_use_index = False
