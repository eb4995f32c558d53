"""Running R's packages on the same data, where ``Rscript`` is on the PATH and has them."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def has(package):
    command = ["Rscript", "-e", f"library({package})"]
    found = shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode
    if not found:
        print(f"Skipping R's {package}: it needs Rscript on the PATH, with that package.")
    return bool(found)


def run(script, frames, package):
    """The lines of numbers that a script prints, given each frame as a CSV file; or None."""
    if not frames or not has(package):
        return None
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.csv") for at in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False, na_rep="NA")
        Path(folder, "peer.R").write_text(script)
        command = ["Rscript", Path(folder, "peer.R"), *paths]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [[float(word) for word in line.split()] for line in printed.splitlines() if line.strip()]
