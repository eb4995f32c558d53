"""The commands' flags, and the checks that need no work."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import bayesprior as bp

from .messages import say


class _OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say("error", f"{message} (see {self.prog} --help)")
        sys.exit(2)


def _output_path(*suffixes: str) -> Callable[[str], Path]:
    """Checks a path before any long work is done."""

    def checked(text: str) -> Path:
        path = Path(text).expanduser()
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text} must end in {' or '.join(suffixes)}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"the folder {path.parent} does not exist")
        return path

    return checked


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number of 0 or more; got {text}")
    return int(text)


def argument_parser() -> argparse.ArgumentParser:
    parser = _OneLineParser(
        prog="bayesprior", description="Choose a prior, or bound an incomplete table."
    )
    parser.add_argument("--version", action="version", version=bp.__version__)
    commands = parser.add_subparsers(required=True, dest="command")

    select = commands.add_parser("select", help="weigh candidate priors by their evidence")
    select.add_argument(
        "file", help="a Python script that defines `candidates` and, if wanted, `weights`"
    )
    select.add_argument("--method", default="auto", help="auto, quadrature, bridge, smc or laplace")

    bounds = commands.add_parser("bounds", help="bound shares in a file with missing answers")
    bounds.add_argument("file", help="CSV, TSV, Parquet, Excel, Stata or SPSS, or a quoted glob")
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    bounds.add_argument("--target", required=True, help="whose shares are wanted", **columns)
    bounds.add_argument("--given", help="to split the cases by", **columns)
    bounds.add_argument("--using", help="auxiliary, to inform the estimate", **columns)
    bounds.add_argument("--count", metavar="COLUMN", help="frequencies")
    bounds.add_argument("--survey-weights", metavar="COLUMN", help="a weight for each case")
    bounds.add_argument(
        "--missing",
        nargs="*",
        action="extend",
        metavar="LABEL",
        help="labels that mean no answer, besides blanks",
    )
    bounds.add_argument(
        "--levels",
        nargs="+",
        action="append",
        default=[],
        metavar=("COLUMN", "LEVEL"),
        help="declare a column's levels; may be repeated",
    )
    bounds.add_argument("--encoding", help="of a text file, such as cp1252 (default UTF-8)")
    bounds.add_argument(
        "--header-rows",
        type=_whole_number,
        metavar="N",
        help="how many rows the header takes; the first names the columns",
    )
    bounds.add_argument("--prior", type=float, default=1.0, help="total pseudo-counts (default 1)")

    for command in (select, bounds):
        command.add_argument("--seed", type=_whole_number, help="makes the result repeatable")
        command.add_argument(
            "--out",
            type=_output_path(".csv", ".nc"),
            help="write the table (.csv), or the whole result for bayesprior.load (.nc)",
        )
        command.add_argument(
            "--plot",
            type=_output_path(".png", ".pdf", ".svg"),
            help="write a plot (.png, .pdf or .svg)",
        )
    return parser
