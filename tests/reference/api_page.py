"""The body of docs/api.md, generated from the signatures and docstrings of the public API."""

import ast
import dataclasses
import inspect
import itertools
import re
import textwrap

import oloproof
from oloproof.ingest.options import ImportKeywords

LINE_WIDTH = 110


def parse_definition(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def format_annotation(node):
    """Return the source text of an annotation, without the quotes of a forward reference."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ast.unparse(node)


def format_signature(node):
    """Return the signature of the function `node`, without `self`, wrapped between parameters."""
    node.args.args = [argument for argument in node.args.args if argument.arg != "self"]
    signature = f"{node.name}({ast.unparse(node.args)}) -> {format_annotation(node.returns)}"
    signature = signature.replace("=", " = ")
    unbreakable = re.sub(r"(?<!,) | (?=[^\[]*\])", "\0", signature)
    return textwrap.fill(unbreakable, LINE_WIDTH, subsequent_indent="    ").replace("\0", " ")


def render_function(function):
    docstring = textwrap.indent(inspect.getdoc(function), "    ")
    return f"### {function.__name__}\n\n```text\n{format_signature(parse_definition(function))}\n\n{docstring}\n```"


def format_member(declaration, docstring):
    summary = " ".join((docstring or "").split())
    return f"- `{declaration}`: {summary}" if summary else f"- `{declaration}`"


def list_members(class_):
    """Return a list item for each public attribute and method that `class_` itself defines, by name."""
    members, body = {}, parse_definition(class_).body
    hidden_names = {field.name for field in dataclasses.fields(class_) if not field.repr}
    for node, next_node in itertools.pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign) and node.target.id not in hidden_names:
            docstring = next_node.value.value if isinstance(next_node, ast.Expr) else None
            members[node.target.id] = format_member(f"{node.target.id}: {ast.unparse(node.annotation)}", docstring)
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            is_property = isinstance(vars(class_)[node.name], property)
            declaration = f"{node.name}: {format_annotation(node.returns)}" if is_property else format_signature(node)
            members[node.name] = format_member(declaration, ast.get_docstring(node))
    return members


def render_class(class_):
    """Return the section of `class_`. What it inherits from a public class is left to the section of that class."""
    base = class_.__base__
    if base.__name__ in oloproof.__all__:
        introduction, members = f" It has the members of `{base.__name__}`, and overrides these.", list_members(class_)
    else:
        introduction, members = "", list_members(base) | list_members(class_)
    summary = inspect.getdoc(class_).partition("\n\n")[0]
    return "\n".join([f"### {class_.__name__}", "", summary + introduction, "", *members.values()])


def render_reading_options():
    summary, _, attributes = inspect.getdoc(ImportKeywords).partition("\n\nAttributes:\n")
    descriptions = dict(line.strip().split(": ", 1) for line in attributes.splitlines())
    items = [
        format_member(ast.unparse(node), descriptions[node.target.id])
        for node in parse_definition(ImportKeywords).body
        if isinstance(node, ast.AnnAssign)
    ]
    return "\n".join([f"`ImportKeywords`: {summary}", "", *items])


def render_page():
    values = [getattr(oloproof, name) for name in oloproof.__all__]
    functions = [render_function(value) for value in values if inspect.isfunction(value)]
    classes = [render_class(class_) for class_ in (oloproof.Report, oloproof.Plan, oloproof.Validation)]
    sections = ["## Functions", *functions, "## Reading options", render_reading_options(), "## Results", *classes]
    return "\n" + "\n\n".join(sections) + "\n"
