"""Made-up repositories of a given size. Each is written once, and kept for the next run."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

GO_MOD = {"go.mod": "module example.com/bench\n\ngo 1.22\n"}


def repository(folder: Path, files: Mapping[str, str]) -> Path:
    if not (folder / ".git/complete").exists():
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@gate.invalid", "-c", "gc.auto=0"]
        for args in ["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "fixture"], ["repack", "-adq"]:
            subprocess.run([*git, *args], cwd=folder, check=True)
        (folder / ".git/complete").touch()
    return folder


def go_tests(packages: int, each: int, body: str = "if Code() != 200 { t.Fatal() }") -> dict[str, str]:
    """Trivial tests, in packages that import net/http."""
    tests = "".join(f"func Test{index}(t *testing.T) {{ {body} }}\n" for index in range(each))
    files = dict(GO_MOD)
    for index in range(packages):
        source = 'package p\n\nimport "net/http"\n\nvar Client = http.DefaultClient\n\nfunc Code() int { return http.StatusOK }\n'
        files[f"p{index}/p.go"] = source
        files[f"p{index}/p_test.go"] = f'package p\n\nimport "testing"\n\n{tests}'
    return files


def cargo_tests(count: int) -> dict[str, str]:
    tests = "".join(
        f"#[test]\nfn test_{index}() {{ assert_eq!(std::hint::black_box(1), 1); }}\n" for index in range(count)
    )
    manifest = '[package]\nname = "bench"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n[workspace]\n'
    return {"Cargo.toml": manifest, "src/lib.rs": tests, ".gitignore": "target\nCargo.lock\n"}


def plain_files(count: int) -> dict[str, str]:
    return {f"data/{index // 100}/{index}.txt": f"{index}\n" for index in range(count)}


def command_suite(run: str, count: int) -> dict[str, str]:
    """`run` is a TOML list, to which each test's file is added."""
    config = f'[[suite]]\nkind = "command"\nfiles = "t/*"\nrun = {run}\n'
    return {"gate.toml": config, **{f"t/{index:05}": "" for index in range(count)}}
