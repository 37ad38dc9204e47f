"""Checks the import rules of docs/architecture.md that the compiler can't."""

import graphlib
import re
import sys
import tomllib
from collections.abc import Iterator
from os.path import commonprefix
from pathlib import Path

# A crate may import those on earlier lines.
LAYERS = [
    {"text", "report", "aws"},
    {"config"},
    {"sandbox", "fakes", "plan", "formats", "records"},
    {"workspace", "trace"},
    {"exec", "image"},
    {"results"},
    {"suite"},
    {"runner"},
    {"poison"},
]
# Only the command line may import these.
OFF_THE_RUN_PATH = {"formats", "records"}
UNSAFE = Path("lib/sandbox/src/sys")

Module = tuple[str, ...]


def allowed(crate: str) -> set[str]:
    if crate.startswith("lang-"):
        # A language may have a crate for the format that it reads.
        return {"suite", crate.removeprefix("lang-")}
    place = next(index for index, layer in enumerate(LAYERS) if crate in layer)
    return set().union(*LAYERS[:place]) - OFF_THE_RUN_PATH


def crate_faults(folder: Path) -> Iterator[str]:
    if folder.name == "gate":
        return
    if not folder.name.startswith("lang-") and all(folder.name not in layer for layer in LAYERS):
        yield f"{folder} has no layer in selftests/imports.py"
        return
    for name in tomllib.loads((folder / "Cargo.toml").read_text()).get("dependencies", {}):
        if name.startswith("gate-") and name.removeprefix("gate-") not in allowed(folder.name):
            yield f"{folder} may not import {name}"


def code_of(file: Path) -> str:
    """The file without its tests, comments and strings."""
    text = re.split(r"#\[cfg\(test\)\]\s+(?:pub )?mod \w+ \{", file.read_text())[0]
    return re.sub(r"""//.*|r#"(?s:.*?)"#|'(?:\\.|[^\\'])'|"(?s:\\.|[^"\\])*\"""", "", text)


def paths_in(code: str) -> Iterator[list[str]]:
    """Each path that starts with `crate` or `super`, with one level of braces opened."""
    for found in re.finditer(r"(?<![:\w])((?:crate|super)(?=::)(?:::\w+)*)(?:::\{([^;]*)\})?", code):
        for inner in (found[2] or "").split(","):
            yield found[1].split("::") + re.findall(r"\w+", inner.split(" as ")[0])


def cycles(source: Path) -> Iterator[str]:
    """Modules with one parent may not import each other, nor a module its parent's own code."""
    modules: dict[Module, str] = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        modules[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = code_of(file)

    def resolve(module: Module, names: list[str]) -> Module:
        for name in names:
            if name in ("crate", "super"):
                module = () if name == "crate" else module[:-1]
            elif (*module, name) in modules:
                module = (*module, name)
            else:
                # The item is this module's own, unless it exports it from a child.
                export = r"^pub(?:\(\w+\))? use (?:self::)?(\w+)::([^;]*);"
                exports = re.findall(export, modules[module], re.MULTILINE)
                for child, items in exports:
                    if (*module, child) in modules and re.search(rf"\b{name}\b", items):
                        return resolve((*module, child), [name])
                break
        return module

    imports: dict[Module, set[Module]] = {}
    for module, code in modules.items():
        own = re.sub(r"^pub(?:\(\w+\))? use [^;]*;", "", code, flags=re.MULTILINE)
        children = [(*module, name) for name in re.findall(r"(?<![:\w])(\w+)::", own)]
        for target in [resolve(module, path) for path in paths_in(own)] + children:
            if target in modules and target != module:
                shared = len(commonprefix([module, target]))
                imports.setdefault(module[: shared + 1], set()).add(target[: shared + 1])
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        names = ("::".join(("crate", *module)) for module in reversed(error.args[1]))
        yield f"{source} has a cycle of imports: {' -> '.join(names)}"


def faults(root: Path) -> Iterator[str]:
    for folder in [root / "gate", root / "poison", *sorted((root / "lib").iterdir())]:
        yield from crate_faults(folder)
        yield from cycles(folder / "src")
        for file in sorted((folder / "src").rglob("*.rs")):
            if not file.with_suffix("").is_relative_to(root / UNSAFE) and re.search(r"\bunsafe\b", code_of(file)):
                yield f"{file} has `unsafe`, which belongs in {UNSAFE}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path())) or None)
