"""What each command does: a few calls of the public names."""

import argparse
import io
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import bayesprior as bp

from ..core.display import Report, spreadsheet_text
from ..core.saving import replacing
from .overwriting import outputs_of, refusing_to_open


def select(options: argparse.Namespace) -> None:
    script = Path(options.file).expanduser()
    if not script.is_file():
        raise ValueError(f"There is no file {options.file!r}.")
    with refusing_to_open(outputs_of(options), script):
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


def bounds(options: argparse.Namespace) -> None:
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
