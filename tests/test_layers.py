"""No package touches another's private names. `lint-imports` checks the direction of imports, but cannot see these."""

import ast
from collections import defaultdict
from pathlib import Path

import streameval

ROOT = Path(streameval.__file__).parent


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def package_of(module):
    return module.removeprefix("streameval").strip(".").partition(".")[0]


def trespasses(modules):
    """From {module: source}: each private name that a package imports, reads or overrides but another one defines."""
    defined, used, classes, found = defaultdict(set), [], {}, []
    for module, source in modules.items():
        package = package_of(module)
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("streameval"):
                foreign = package_of(node.module) != package
                found += [f"{module} imports {name.name}" for name in node.names if foreign and is_private(name.name)]
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                used.append((module, node.attr))
                if isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self":
                    defined[node.attr].add(package)
            elif isinstance(node, ast.ClassDef):
                names = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
                for item in (item for item in node.body if isinstance(item, ast.Assign | ast.AnnAssign)):
                    targets = (part for part in ast.walk(item) if isinstance(getattr(part, "ctx", None), ast.Store))
                    names |= {part.id for part in targets if isinstance(part, ast.Name)}
                bases = [getattr(getattr(base, "value", base), "id", "") for base in node.bases]
                classes[node.name] = package, bases, set(filter(is_private, names))
                for name in names:
                    defined[name].add(package)
    found += [
        f"{module} uses {name}" for module, name in used if defined[name] and package_of(module) not in defined[name]
    ]
    for name, (package, bases, names) in classes.items():
        for base in bases:  # which grows as it is read
            other, more, theirs = classes.get(base, (package, [], set()))
            bases += [grandparent for grandparent in more if grandparent not in bases]
            found += [f"{name} overrides {private}" for private in names & theirs if other != package]
    return found


def test_no_package_touches_anothers_private_names():
    modules = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
    assert trespasses({name: path.read_text() for name, path in modules.items()}) == []


def test_the_check_finds_each_kind():
    core = "class A:\n    def _hook(self):\n        self._state = 1"
    edge = "from streameval.core.a import _x\nclass B(A[int]):\n    def _hook(self, a):\n        return a._state"
    assert trespasses({"streameval.core.a": core, "streameval.report.b": edge}) == [
        "streameval.report.b imports _x",
        "streameval.report.b uses _state",
        "B overrides _hook",
    ]
