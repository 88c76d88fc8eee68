"""Print the API reference, from the docstrings: python docs/api.py > docs/api.md"""

import re
from pathlib import Path

import griffe
import griffe2md

import polars_const

MODULES = ["", ".plot", ".sklearn", ".spark", ".validation"]
CONFIG: griffe2md.ConfigDict = {
    "heading_level": 3,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_if_no_docstring": False,
    "show_bases": False,
    "members_order": "source",
    "filters": ["!^_", "!^held_out$"],  # `Baseline.held_out` is for the package itself
    "summary": False,
    "line_length": 100,
}


class FenceExamples(griffe.Extension):
    """Markdown would show a bare doctest as a quotation."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = re.compile(r"^>>> .*(\n.+)*", re.M)
            obj.docstring.value = example.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


def section(module):
    members = [module[name] for name in module.exports or module.members]
    public = [member for member in members if member.is_public and member.has_docstring]
    text = "\n".join(griffe2md.render_object_docs(m, CONFIG, format_md=True) for m in public)
    # Types come as links to entries that this page does not have.
    text = re.sub(r"\[([\w.]+)\]\(#[\w.]+\)", r"\1", text)
    text = text.replace("```python", "```py")  # a signature is no example, for the tests to run
    return f"## `{module.path}`\n\n{module.docstring.value}\n\n{text}"


package = griffe.load(
    "polars_const",
    search_paths=[Path(__file__).parents[1]],
    docstring_parser="google",
    docstring_options={"warnings": False},
    extensions=griffe.load_extensions(FenceExamples()),
    resolve_aliases=True,
)
package.exports = polars_const.__all__  # which is computed, so Griffe cannot read it
print("# API reference\n")
print("Made from the docstrings by `python docs/api.py > docs/api.md`, with the extra `lint`.")
for name in MODULES:
    print("\n" + section(package.modules_collection[f"polars_const{name}"]), end="")
