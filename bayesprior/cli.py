"""The command line: a thin shell over the public names."""

import argparse
import io
import json
import re
import runpy
import shlex
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

import bayesprior as bp

from .core.display import Report, printable, spreadsheet_text
from .core.saving import replacing
from .overwriting import is_matched, is_same_file, refusing_to_open

_KEYWORD = re.compile(
    r"""(?<![\w/'"])(count|encoding|header_rows|levels|survey_weights)="""
    r"""(?:(["'])([\w-]+)\2|(\d+))?"""
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _protect_inputs(options)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            options.run(options)
    except (bp.BayesPriorError, ValueError, TypeError, OSError) as error:
        _say("error", _with_flags(str(error)))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _outputs(options: argparse.Namespace) -> list[Path]:
    return [path for path in (options.out, options.plot) if path]


def _protect_inputs(options: argparse.Namespace) -> None:
    source = Path(options.file).expanduser()
    for output in _outputs(options):
        if is_same_file(output, source):
            raise ValueError(f"{output} is the input file; write the result somewhere else.")
        if not source.exists() and is_matched(output, source):
            raise ValueError(
                f"{output} matches the input {options.file}; write the result somewhere else."
            )
    if options.out and options.plot and is_same_file(options.out, options.plot):
        raise ValueError(f"--out and --plot are the same file, {options.out.resolve()}.")


def _select(options: argparse.Namespace) -> None:
    script = Path(options.file).expanduser()
    if not script.is_file():
        raise ValueError(f"There is no file {options.file!r}.")
    with refusing_to_open(_outputs(options), script):
        defined = _run_script(script)
    if "candidates" not in defined:
        raise ValueError(f"{options.file} must define `candidates`, a dict of name to PyMC model.")
    selection = bp.select_prior(
        defined["candidates"],
        defined.get("weights"),
        method=options.method,
        potentials=defined.get("potentials"),
        random_seed=options.seed,
    )
    print(selection._report().text(max_rows=None))
    _write_outputs(options, selection.table, selection, lambda result: bp.plot_selection(result))


def _bounds(options: argparse.Namespace) -> None:
    target, given = options.target, options.given or None

    table = bp.IncompleteTable(
        options.file,
        [*options.given, *target, *options.using],
        count=options.count,
        survey_weights=options.survey_weights,
        missing=options.missing,
        prior=options.prior,
        levels={column: labels for column, *labels in options.levels},
        encoding=options.encoding,
        header_rows=options.header_rows,
    )
    estimates = table.bounds(target, given).assign(mar_estimate=table.mode(target, given))
    title = f"Bounds and the estimate if missing at random; {table.cases.total:,} cases"
    notes = [
        "The bounds are what the missing answers leave open, not a credible interval.",
        table.cases.missing_note(),
    ]
    print(Report(title, estimates, notes).text(max_rows=None))
    needs_draws = options.plot or (options.out and options.out.suffix.lower() == ".nc")
    fit = table.fit(bp.MAR(), random_seed=options.seed) if needs_draws else None
    _write_outputs(options, estimates, fit, lambda fit: bp.plot_bounds(fit, target, given))


def _run_script(path: Path) -> dict[str, Any]:
    sys.path.insert(0, str(path.resolve().parent))  # as `python FILE` does
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise ValueError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.resolve().parent))


def _write_outputs(
    options: argparse.Namespace, table: pd.DataFrame, result: Any, plot: Callable[[Any], Any]
) -> None:
    if options.out and options.out.suffix.lower() == ".nc":
        result.save(options.out)
    elif options.out:
        rows = table.reset_index(allow_duplicates=True).rename(columns=spreadsheet_text)
        text = rows.map(spreadsheet_text).to_csv(index=False)
        with replacing(options.out) as path:  # Excel needs the mark to read UTF-8
            path.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", newline="")
    if options.plot:
        image = io.BytesIO()  # Matplotlib's PDF writer hides a failed write behind another error
        plot(result).savefig(image, format=options.plot.suffix[1:].lower(), dpi=150)
        with replacing(options.plot) as path:
            path.write_bytes(image.getvalue())


def _say(kind: str, message: object) -> None:
    print(f"bayesprior: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def _with_flags(message: str) -> str:
    """Put the remedies in a message as flags, not as Python keywords."""

    def missing_flag(match: re.Match[str]) -> str:
        return f"--missing {shlex.join(json.loads(match[1])) or 'with no label'}"

    message = re.sub(r'missing=(\[(?:"(?:[^"\\]|\\.)*"(?:, )?)*\])', missing_flag, message)
    message = re.sub(r", or give it missing=\{.*\}", "", message)
    return _KEYWORD.sub(
        lambda match: f"--{match[1].replace('_', '-')} {match[3] or match[4] or ''}".rstrip(),
        message,
    )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message} (see {self.prog} --help)")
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


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesprior", description="Choose a prior, or bound an incomplete table.")
    parser.add_argument("--version", action="version", version=bp.__version__)
    commands = parser.add_subparsers(required=True, dest="command")

    select = commands.add_parser("select", help="weigh candidate priors by their evidence")
    select.set_defaults(run=_select)
    select.add_argument(
        "file", help="a Python script that defines `candidates` and, if wanted, `weights`"
    )
    select.add_argument("--method", default="auto", help="auto, quadrature, bridge, smc or laplace")

    bounds = commands.add_parser("bounds", help="bound shares in a file with missing answers")
    bounds.set_defaults(run=_bounds)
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
