"""The public names are typed and documented, their examples run, and modules keep apart."""

import ast
import doctest
import graphlib
import inspect
import pickle
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import corrkernel as ck
from corrkernel import estimators, methods
from corrkernel._api import types

PUBLIC = [getattr(module, name) for module in (ck, estimators, methods) for name in module.__all__]
each_public = pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
PACKAGE = Path(ck.__file__).parent


def functions_of(public):
    """A function, or what a class itself defines for users, in the order of its source."""
    if not inspect.isclass(public):
        return [public]
    members = [member for name, member in vars(public).items() if not name.startswith("_")]
    found = [getattr(member, "fget", getattr(member, "func", member)) for member in members]
    found = [inspect.unwrap(member) for member in found if inspect.isfunction(member)]
    return sorted(found, key=lambda function: function.__code__.co_firstlineno)


@each_public
def test_signatures_are_typed_and_spelled_out(public):
    constructors = [public.__init__] if public.__module__ == estimators.__name__ else []
    for function in functions_of(public) + constructors:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        arguments = definition.args
        assert not arguments.kwarg and not arguments.vararg, function
        named = [a for a in arguments.args + arguments.kwonlyargs if a.arg != "self"]
        for annotation in [definition.returns, *(a.annotation for a in named)]:
            assert annotation and not re.search(r"\b(Any|Array)\b", ast.unparse(annotation))
    assert not hasattr(types, "Any")


@each_public
def test_docstrings_say_what_is_returned_and_their_examples_run(public, tmp_path, monkeypatch):
    """The examples of a class's methods continue that of the class."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    functions = functions_of(public)
    for function in functions:
        assert function.__doc__, function
        if function is public or inspect.isfunction(vars(public)[function.__name__]):
            assert "Examples\n" in function.__doc__, function
            assert "Returns\n" in function.__doc__ or function.__annotations__["return"] is None
    text = "\n\n".join(map(inspect.getdoc, dict.fromkeys([public, *functions])))
    names = {"np": np, "ck": ck, public.__name__: public}
    examples = doctest.DocTestParser().get_doctest(text, names, public.__name__, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0
    if ".plot(" in text:
        matplotlib.pyplot.close("all")


def test_no_modules_import_each_other_in_a_circle_or_import_private_names():
    """Imports inside functions and those for type checking count too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imports[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, name
                for alias in node.names:
                    module = f"{node.module}.{alias.name}"
                    assert module in paths or not re.match("_[^_]", alias.name), (name, module)
                    imports[name].add(module if module in paths else node.module)
    graphlib.TopologicalSorter(imports).prepare()


def test_data_in_memory_need_no_dask():
    program = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
import numpy as np
import corrkernel as ck
archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
archive[0, 3] = np.nan
result = ck.fill(archive, noise=0.1, kernel="correlation")
assert np.isfinite(result.sample(2)).all()
assert result.model.encode(archive, 0.1).error.max() <= 0.1
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_results_survive_pickling():
    archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    archive[0, 3] = np.nan
    result = ck.fill(archive, kernel="correlation")
    code, plan = result.model.encode(archive, 0.1), result.model.place(2)
    copies = pickle.loads(pickle.dumps((result, code, plan)))
    np.testing.assert_array_equal(copies[0].sample(2), result.sample(2))
    np.testing.assert_array_equal(copies[0].model.decode(copies[1]), result.model.decode(code))
    assert copies[2].sites.equals(plan.sites)
