"""Finding the local modules that the user's code imports, by reading it and never running it."""

import ast
from collections.abc import Iterator
from pathlib import Path


def local_imports(source: Path, folder: Path) -> set[Path]:
    """The files that a module or package imports, at any depth, from `folder` or from beside itself."""
    own = set(source.rglob("*.py")) if source.is_dir() else {source}
    roots = {folder, source.parent}
    packages = [package / "__init__.py" for package in source.parents if folder in package.parents]
    found: set[Path] = set()
    waiting = [*own, *packages]
    while waiting:
        if (file := waiting.pop()) in found or not file.is_file():
            continue
        found.add(file)
        for level, name in _imports(file):
            for path in file.parents[level - 1 : level] if level else roots:
                for part in filter(None, name.split(".")):
                    path /= part
                    waiting += [path.with_name(f"{part}.py"), path / "__init__.py"]
    return found - own


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """Each import's leading dots and dotted name. The name's last part need not be a module."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # importing it will say what is wrong
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from ((level, f"{module or ''}.{alias.name}") for alias in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                is_import = ast.unparse(function).endswith(("import_module", "__import__"))
                if is_import and name.replace(".", "").isidentifier():
                    yield 0, name
