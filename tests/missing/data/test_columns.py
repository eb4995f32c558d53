"""Columns named by numbers, or like the columns of a result."""

import pandas as pd
import pytest

import bayesprior as bp

ROWS = [("x", "u"), ("x", "v"), ("y", "u"), ("y", "DK"), ("y", "u")]


def answers(kind, a, b, path):
    frame, options = pd.DataFrame(ROWS, columns=[a, b]), {"missing": {b: ["DK"]}}
    data = kind(frame, [a, b] if kind is bp.IncompleteTable else [(a, b)], **options)
    assert "5 cases" in repr(data)
    fit = data.fit(bp.MNAR(odds={b: {"u": 2}}), draws=20, random_seed=1, progressbar=False)
    fit.save(path)
    return [
        *data.patterns()["cases"],
        *data.bounds(b, {a: "y"})["upper"],
        *data.contrast_bounds(b, "u", {a: ["x", "y"]})["upper"],
        *bp.load(path).summary(b, a)["mean"],
        *data.impute(copies=1, random_seed=1)[0][b].value_counts(),
    ]


@pytest.mark.parametrize("kind", [bp.IncompleteTable, bp.IncompleteNetwork])
@pytest.mark.parametrize("names", [(0, 1), ("lower", "mean")])
def test_names_change_no_number(tmp_path, kind, names):
    expected = answers(kind, "a", "b", tmp_path / "plain.nc")
    assert answers(kind, *names, tmp_path / "named.nc") == pytest.approx(expected)


def test_predict_reads_a_file_with_the_same_keywords(write):
    path = write("a,b\nAño,Why?\nsí,u\nno,v\n", encoding="cp1252")
    options = {"encoding": "cp1252", "header_rows": 2}
    fit = bp.IncompleteNetwork(path, [("a", "b")], **options).fit(draws=5, random_seed=1)
    for model in (fit, fit.network):
        assert model.predict(path, "b", **options)["prediction"].tolist() == ["u", "v"]
