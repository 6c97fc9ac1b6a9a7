"""Which of our files a unit's release carries: the unit's own folders, and what its commands import from others."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

UNIT_FOLDERS = ("kernels", "core", "drivers", "perception", "daemon", "deploy")
DESK_MODELS = ("blur",)
ENTRY = Path("cli/__main__.py")
# Imports of these are not followed: only what a desk does leads to them.
DESK_ONLY = (
    *("survey", "pages", "places", "sim", "training", "cli/desk.py", "fleet/batch.py"),
    *("offline/export.py", "offline/exports", "offline/process.py"),
)


def unit_files(files: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """Choose from a source tree's files, which are given by relative path."""
    carried = {
        path: data for path, data in files.items() if path.parts[0] in UNIT_FOLDERS and path.stem not in DESK_MODELS
    }
    waiting = [ENTRY]
    while waiting:
        path = waiting.pop()
        if path in files and path not in carried and not any(map(path.is_relative_to, DESK_ONLY)):
            carried[path] = files[path]
            waiting += [folder / "__init__.py" for folder in path.parents]
            for module in _imports(ast.parse(files[path])):
                waiting += [module.with_suffix(".py"), module / "__init__.py"]
    return dict(sorted(carried.items()))


def _imports(node: ast.AST) -> Iterator[Path]:
    """Yield the path, less its suffix, of each module of ours that this code may import when it runs."""
    names = []
    if isinstance(node, ast.ImportFrom):
        names = [str(node.module), *(f"{node.module}.{each.name}" for each in node.names)]
    elif isinstance(node, ast.Import):
        names = [each.name for each in node.names]
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    yield from (Path(*name.split(".")[1:]) for name in names if name.startswith("deltarig."))
    for child in ast.iter_child_nodes(node):
        yield from _imports(child)
