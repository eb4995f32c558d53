"""Published surveys with non-response, as patterns with a ``count``. No answer is null."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd


def slovenia() -> pd.DataFrame:
    """2,074 answers on ``secession``, ``attendance`` and ``independence``, before a plebiscite.

    In the plebiscite, 88.5% of Slovenia's electorate attended and voted for independence.

    Rubin, Stern and Vehovar (1995), Handling "don't know" survey responses: the case of the
    Slovenian plebiscite, Journal of the American Statistical Association 90.
    """
    counts = [
        [[1191, 8, 21], [8, 0, 4], [107, 3, 9]],
        [[158, 68, 29], [7, 14, 3], [18, 43, 31]],
        [[90, 2, 109], [1, 2, 25], [19, 8, 96]],
    ]
    questions = ["secession", "attendance", "independence"]
    return _patterns(dict.fromkeys(questions, ("yes", "no", None)), counts)


def crime_survey() -> pd.DataFrame:
    """Whether 756 households had been victims of crime, at ``visit_1`` and ``visit_2``.

    The United States' National Crime Survey, from Kadane (1985), Is victimization chronic?,
    Journal of Econometrics 29, as in Schafer (1997), Analysis of Incomplete Multivariate Data.
    """
    counts = [[392, 55, 33], [76, 38, 9], [31, 7, 115]]
    return _patterns(dict.fromkeys(["visit_1", "visit_2"], ("no", "yes", None)), counts)


def chile() -> pd.DataFrame:
    """2,700 intentions to ``vote`` in Chile's 1988 plebiscite, by ``sex``.

    A is abstain, N is No and Y is Yes to Pinochet. The undecided count as not answering.

    A poll by FLACSO/Chile, tabulated from the ``Chile`` data in John Fox's R package carData.
    """
    counts = [[104, 363, 480, 432], [83, 526, 388, 324]]
    return _patterns({"sex": ("F", "M"), "vote": ("A", "N", "Y", None)}, counts)


def _patterns(
    answers: Mapping[str, Sequence[str | None]], counts: Sequence[object]
) -> pd.DataFrame:
    frame = pd.DataFrame(product(*answers.values()), columns=list(answers))
    return frame.assign(count=np.ravel(np.array(counts)))
