"""pack.py BUILD WHEEL: packs what `make wheel` has built, with every library that it needs.

A job may have its own gRPC, Abseil, OpenSSL, OpenMP or libstdc++. New file names, which is all that
auditwheel gives, do not keep ours apart from those: the loader binds a symbol to any global library that has
it, and shares C++'s singletons even between private ones. So the bundled libraries' symbols are renamed too.
"""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
BUNDLE = "graphstep_bundle"
# Every manylinux system has these.
SYSTEM_LIBRARIES = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux-x86-64)\.so")

# For the prompt. The bundled ncurses names its folders in hexadecimal, so it cannot read the system's.
TERMINALS = re.compile(
    r"(xterm|screen|screen\.xterm|tmux|rxvt|putty|konsole|linux|vt100|vt220|alacritty|foot|kitty|wezterm)(-256color)?"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


# ---- Libraries


def private_name(library: str) -> str:
    return library.replace("lib", "libgraphstep-", 1)


def needs_of(binary: Path) -> list[str]:
    needed = re.findall(r"NEEDED +(\S+)", output_of("objdump", "--private-headers", binary))
    return [name for name in needed if not SYSTEM_LIBRARIES.match(name)]


def libraries_of(binaries: list[Path], folder: Path) -> set[str]:
    found: set[str] = set()
    while new := {name for binary in binaries for name in needs_of(binary)} - found:
        found |= new
        binaries = [folder / name for name in new]
    return found


def symbols_of(library: Path) -> set[str]:
    rows = map(str.split, output_of("nm", "--dynamic", "--defined-only", library).splitlines())
    return {name.partition("@")[0] for _, kind, name in rows if kind != "A"}  # those name versions


def isolate(binary: Path, search_path: str, renames: Path, patchelf: Path) -> None:
    for name in needs_of(binary):
        output_of(patchelf, "--replace-needed", name, private_name(name), binary)
    output_of(patchelf, "--set-rpath", search_path, binary)
    output_of(patchelf, "--rename-dynamic-symbols", renames, binary)
    # Under their usual names, the versions of our libstdc++ would pass for demands on the system's.
    binary.write_bytes(
        re.sub(rb"(?<=\0)(GLIBCXX|CXXABI)_(?=\d)", lambda name: name[0].lower(), binary.read_bytes())
    )


def bundle_libraries(build: Path, root: Path, binaries: dict[Path, str]) -> set[str]:
    """`binaries` has the way from each to the bundled libraries."""
    folder, patchelf, renames = build / "libraries/lib", build / "tools/bin/patchelf", build / "renames.txt"
    libraries = libraries_of(list(binaries), folder)
    symbols = {symbol for name in libraries for symbol in symbols_of(folder / name)}
    renames.write_text("".join(f"{symbol} {symbol}.graphstep\n" for symbol in sorted(symbols)))
    for name in libraries:
        library = copy(folder / name, root / BUNDLE / "lib" / private_name(name))
        output_of("strip", library)
        output_of(patchelf, "--set-soname", library.name, library)
        isolate(library, "$ORIGIN", renames, patchelf)
    for binary, way in binaries.items():
        isolate(binary, f"$ORIGIN/{way}", renames, patchelf)
    return libraries


def copy_licenses(build: Path, libraries: set[str], target: Path) -> None:
    for record in (build / "libraries/conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if not libraries & {Path(file).name for file in package["files"]}:
            continue
        folder, texts = target / package["name"], Path(package["extracted_package_dir"], "info/licenses")
        folder.mkdir(parents=True)
        (folder / "PACKAGE").write_text("{name} {version}, from conda-forge: {license}\n".format_map(package))
        if texts.exists():
            shutil.copytree(texts, folder, dirs_exist_ok=True)


# ---- The wheel


def write_metadata(folder: Path, version: str, tag: str) -> None:
    project = tomllib.loads((CHECKOUT / "runtime/python/pyproject.toml").read_text())["project"]
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {project['name']}",
        f"Version: {version}",
        f"Summary: {project['description']}",
        f"Requires-Python: {project['requires-python']}",
        "Description-Content-Type: text/markdown",
    ]
    for extra, packages in project["optional-dependencies"].items():
        lines += [
            f"Provides-Extra: {extra}",
            *(f'Requires-Dist: {each}; extra == "{extra}"' for each in packages),
        ]
    (folder / "METADATA").write_text("\n".join([*lines, "", (CHECKOUT / "README.md").read_text()]))
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: graphstep\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    (folder / "entry_points.txt").write_text(f"[console_scripts]\ngraphstep = {BUNDLE}:main\n")


def pack(build: Path, wheel: Path) -> None:
    name, version, tag = wheel.stem.split("-", 2)
    root = build / "root"
    shutil.rmtree(root, ignore_errors=True)
    leftovers = shutil.ignore_patterns("__pycache__")
    shutil.copytree(CHECKOUT / "runtime/python/graphstep", root / "graphstep", ignore=leftovers)
    shutil.copytree(
        CHECKOUT / "examples/gan", root / BUNDLE / "share/graphstep/examples/gan", ignore=leftovers
    )
    copy(CHECKOUT / "packaging/wheel/command.py", root / BUNDLE / "__init__.py")
    for terminal in (build / "libraries").glob("share/terminfo/*/*"):
        if TERMINALS.fullmatch(terminal.name):
            copy(terminal, root / BUNDLE / terminal.relative_to(build / "libraries"))
    share = root / f"{name}-{version}.data/data/share"
    copy(build / "graphstep.1", share / "man/man1/graphstep.1")
    copy(CHECKOUT / "packaging/graphstep.bash", share / "bash-completion/completions/graphstep")
    copy(CHECKOUT / "packaging/graphstep.zsh", share / "zsh/site-functions/_graphstep")

    executable = copy(build / "graphstep", root / BUNDLE / "bin/graphstep")
    extension = copy(build / "python/graphstep/_native.abi3.so", root / "graphstep/_native.abi3.so")
    libraries = bundle_libraries(build, root, {executable: "../lib", extension: f"../{BUNDLE}/lib"})
    information = root / f"{name}-{version}.dist-info"
    copy_licenses(build, libraries, information / "licenses")
    write_metadata(information, version, tag)
    subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, root], check=True)


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
