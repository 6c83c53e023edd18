"""Build ptql for other platforms on x86-64 Linux, and compare their bits with this build's.

Each target has a Python from conda-forge and a copy of the source in build/platforms/TARGET.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "platforms"
SOURCES = ["bench", "csrc", "docs", "examples", "ptql", "tests", "tools"]
SOURCES += ["CHANGELOG.md", "README.md", "pyproject.toml", "run", "setup.py"]
PACKAGES = ["gymnasium", "hypothesis", "matplotlib", "mpmath", "pandas", "pytest", "scipy", "tqdm"]
WHEEL_TAGS = {
    "linux-aarch64": ["manylinux_2_28_aarch64", "manylinux2014_aarch64"],
    "win-64": ["win_amd64"],
}
MINGW_GCC = "x86_64-w64-mingw32-gcc"
MINGW_CLANG = "clang --target=x86_64-w64-mingw32"


@dataclass(frozen=True)
class Target:
    system: str  # as conda names it
    python: str  # the conda package
    compiler: str
    emulator: tuple[str, ...] = ()

    @property
    def prefix(self) -> Path:
        return FOLDER / f"{self.python.replace('=', '-')}-{self.system}"

    @property
    def interpreter(self) -> list[str]:
        program = "python.exe" if self.system == "win-64" else "bin/python"
        return [*self.emulator, str(self.prefix / program)]

    @property
    def version(self) -> str:
        return self.python.partition("=")[2]


QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
TARGETS = {
    "clang": Target("linux-64", "python=3.15", "clang"),
    "free-threaded": Target("linux-64", "python-freethreading=3.14", "gcc"),
    "aarch64": Target("linux-aarch64", "python=3.14", "aarch64-linux-gnu-gcc", QEMU),
    "windows-gcc": Target("win-64", "python=3.12", MINGW_GCC, ("wine",)),
    "windows-clang": Target("win-64", "python=3.12", MINGW_CLANG, ("wine",)),
}


def run(command: list[str], folder: Path, *, echo: bool = True, **variables: str) -> list[str]:
    """Return the lines that a command prints. Python under Wine can write to pipes only."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    lines, variables = [], environment(folder) | variables
    with subprocess.Popen(command, cwd=folder, env=variables, **streams) as process:
        for line in process.stdout:
            lines.append(line.decode(errors="replace").rstrip())
            if echo:
                print(lines[-1], flush=True)
    if process.returncode:
        if not echo:
            print(*lines, sep="\n")
        raise subprocess.CalledProcessError(process.returncode, command)
    return lines


def environment(folder: Path) -> dict[str, str]:
    wine = {"WINEPREFIX": str(FOLDER / "wine"), "WINEDEBUG": "-all"}
    # Wine lacks functions of the C runtime that NumPy calls, and of the WMI that `platform` asks.
    wine["WINEDLLOVERRIDES"] = "ucrtbase=n,b;wbemprox,winedbg.exe=d"
    return os.environ | wine | {"PYTHONPATH": str(folder), "MPLBACKEND": "Agg"}


def install_python(target: Target) -> None:
    if (done := target.prefix / "installed").exists():
        return
    shutil.rmtree(target.prefix, ignore_errors=True)
    own_pip = [] if target.emulator else ["pip"]
    create = ["micromamba", "create", "-q", "-y", "-c", "conda-forge", "-p", str(target.prefix)]
    run([*create, "--platform", target.system, target.python, *own_pip], ROOT)
    python, options = sys.executable, ["-q", "--no-warn-conflicts", "--only-binary=:all:"]
    if target.emulator:
        site = next(target.prefix.glob("**/os.py")).parent / "site-packages"
        options += [f"--platform={tag}" for tag in WHEEL_TAGS[target.system]]
        options += [f"--python-version={target.version}", f"--target={site}"]
        extras = ["colorama", "tzdata"]  # pip reads the requirements' markers as on Linux
    else:
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        python, extras = target.interpreter[0], project["optional-dependencies"]["test"]
    run([python, "-m", "pip", "install", "--no-compile", *options, *PACKAGES, *extras], FOLDER)
    if target.system == "win-64":
        run(["wine", "winecfg", "-v", "win10"], FOLDER)
    done.touch()


def build(target: Target, copy: Path) -> None:
    """Bring the copy up to date. Times are kept, so that only what changed is compiled."""
    (copy / "build").mkdir(parents=True, exist_ok=True)
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.rmtree(copy / name, ignore_errors=True)
            built = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
            shutil.copytree(ROOT / name, copy / name, ignore=built)
        else:
            shutil.copy2(ROOT / name, copy)
    if not (translations := copy / "build" / "cython").is_symlink():  # the same C serves all
        (ROOT / "build" / "cython").mkdir(exist_ok=True)
        translations.symlink_to(ROOT / "build" / "cython")

    python, options = target.interpreter, []
    variables = {"CC": target.compiler, "LDSHARED": f"{target.compiler} -shared"}
    variables["CFLAGS"] = "-DNDEBUG -Wall -Wsign-compare -Werror"
    if target.emulator:
        python = [sys.executable]
        options = [f"-I{next(target.prefix.glob('include/**/Python.h')).parent}"]
        variables["SETUPTOOLS_EXT_SUFFIX"] = ".pyd" if target.system == "win-64" else ".so"
    if target.system == "win-64":
        # Clang does not find libgcc where Debian's MinGW keeps it.
        libgcc = Path(run([MINGW_GCC, "-print-libgcc-file-name"], copy, echo=False)[0]).parent
        options += [
            f"-L{target.prefix / 'libs'}:{libgcc}",
            f"-lpython{target.version.replace('.', '')}",
        ]
    run([*python, "setup.py", "-q", "build_ext", "-i", *options], copy, **variables)


def probe(name: str, interpreter: list[str], folder: Path, *arguments: str) -> set[str]:
    """Show what tools/probe.py says of the platform, and return its digests."""
    lines = run([*interpreter, "tools/probe.py", *arguments], folder, echo=False)
    digests = {line for line in lines if re.search(r": [0-9a-f]{64}$", line)}
    print(f"{name}:", *(line for line in lines if line not in digests), flush=True)
    return digests


def check(name: str, expected: set[str], tests: list[str] | None) -> str:
    """Return what is wrong with a target, or an empty string."""
    target, copy = TARGETS[name], FOLDER / name
    for program in ("micromamba", target.compiler.split()[0], *target.emulator[:1]):
        if not shutil.which(program):
            return f"{program} is missing; docs/platforms.md lists what to install"
    try:
        install_python(target)
        build(target, copy)
        readme = [] if target.emulator == QEMU else ["--readme"]  # it would take minutes there
        found = probe(name, target.interpreter, copy, *readme)
        if different := sorted({line.partition(":")[0] for line in found ^ expected}):
            return f"other bits in {'; '.join(different)}"
        if tests is not None:
            run([*target.interpreter, "-m", "pytest", "-q", *tests], copy)
    except subprocess.CalledProcessError as error:
        return str(error)
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run platforms", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--pytest", nargs=argparse.REMAINDER, help="also run it, with the rest")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target is named {unknown.pop()}; they are {', '.join(TARGETS)}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    expected = probe("reference", [sys.executable], ROOT)
    faults = {name: check(name, expected, options.pytest) for name in options.targets or TARGETS}
    passed = f"passed, with the same bits in {len(expected)} results"
    for name, fault in faults.items():
        print(f"{name}: {f'FAILED, {fault}' if fault else passed}")
    return any(faults.values())


if __name__ == "__main__":
    sys.exit(main())
