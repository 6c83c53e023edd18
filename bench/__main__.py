"""Run the named benchmarks, or all of them, and print their tables."""

import argparse
from importlib import import_module
from pathlib import Path

import ptql


def main() -> None:
    names = sorted(path.stem[len("time_") :] for path in Path(__file__).parent.glob("time_*.py"))
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(names))
    chosen = parser.parse_args().names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    print(f"ptql {ptql.__version__}, CPU path {ptql.cpu.current()}")
    for name in chosen:
        import_module(f"bench.time_{name}").main()


main()
