"""Only genclf/runtime/internals.py may use torch.jit, or a private name of another library."""

import ast
import re
from pathlib import Path

import pytest

import genclf

PACKAGE = Path(genclf.__file__).parent
INTERNALS = PACKAGE / "runtime" / "internals.py"
LIBRARIES = ("torch", "pyro", "sklearn")
# Public in spite of the underscore: named tuples' methods, and those that subclasses implement.
DOCUMENTED = re.compile(r"_(replace|asdict|fields|make|pyro_sample|pyro_post_sample)")
COMPILERS = {"jit", "jit_compile"}
OF_DASK = {"_name", "_meta", "_meta_nonempty"}


def is_private(name):
    return bool(re.fullmatch(r"_[A-Za-z]\w*", name)) and not DOCUMENTED.fullmatch(name)


def defined_names(tree):
    """Of functions, fields and attributes."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.Attribute(attr=name, ctx=ast.Store(), value=ast.Name(id="self"))
            ):
                yield name
            case ast.ClassDef(body=body):
                for line in body:
                    match line:
                        case (
                            ast.AnnAssign(target=ast.Name(id=name))
                            | ast.Assign(targets=[ast.Name(id=name)])
                        ):
                            yield name


def borrowed_names(tree, own):
    """An object's type is not known here, so a private attribute must be one that we define."""
    imported, found = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if path[0] in LIBRARIES:
                    imported.add(alias.asname or alias.name.partition(".")[0])
                    found |= {name for name in path if is_private(name) or name in COMPILERS}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.keyword(arg=name) if name in COMPILERS:
                found.add(name)
            case ast.Attribute(attr=name, value=owner) if is_private(name):
                if name not in own or ast.unparse(owner).partition(".")[0] in imported:
                    found.add(name)
            case (
                ast.Call(
                    func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                    args=[_, ast.Constant(value=str(name)), *_],
                )
                | ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(name)), *_])
                | ast.Subscript(slice=ast.Constant(value=str(name)))
            ) if is_private(name) and name not in own:
                found.add(name)
    return found


def test_private_names_stay_in_one_file():
    trees = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
    internals = trees.pop(INTERNALS)
    own = {name for tree in trees.values() for name in defined_names(tree)}
    assert borrowed_names(internals, own)
    for path, tree in trees.items():
        name = path.relative_to(PACKAGE).as_posix()
        allowed = OF_DASK if name.startswith("interop/dask") else set()
        assert not borrowed_names(tree, own) - allowed, name


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from sklearn.utils._tags import Tags", "_tags"),
        ("from pyro.poutine.runtime import _PYRO_STACK", "_PYRO_STACK"),
        ("import torch._dynamo", "_dynamo"),
        ("from torch import jit", "jit"),
        ("import torch\ntorch.jit.trace(f, x)", "jit"),
        ("import torch as t\nt.linalg._ours", "_ours"),
        ("prior._batch_shape", "_batch_shape"),
        ("getattr(prior, '_mask', None)", "_mask"),
        ("site['infer']['_enumerate_dim']", "_enumerate_dim"),
    ],
)
def test_each_way_to_use_one_is_seen(source, name):
    assert borrowed_names(ast.parse(f"{source}\nmodel._ours"), {"_ours"}) == {name}
