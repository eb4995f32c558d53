"""Published studies, for the choice of a prior."""

import pandas as pd


def eight_schools() -> pd.DataFrame:
    """The effect of coaching on test scores in eight schools: ``school``, ``effect``, ``se``.

    Rubin (1981), Estimation in parallel randomized experiments, Journal of Educational
    Statistics 6.
    """
    return pd.DataFrame(
        {
            "school": list("ABCDEFGH"),
            "effect": [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0],
            "se": [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0],
        }
    )


def sleep() -> pd.DataFrame:
    """Ten patients' ``difference`` in hours of sleep between two drugs.

    Cushny and Peebles (1905), The action of optical isomers II: hyoscines, Journal of
    Physiology 32.
    """
    return pd.DataFrame({"difference": [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]})


def ankylosing_spondylitis() -> pd.DataFrame:
    """The placebo arms of eight trials: ``trial``, ``responders``, ``patients``.

    Baeten et al. (2013), Anti-interleukin-17A monoclonal antibody secukinumab in treatment of
    ankylosing spondylitis, The Lancet 382.
    """
    return pd.DataFrame(
        {
            "trial": range(1, 9),
            "responders": [23, 12, 19, 9, 39, 6, 9, 10],
            "patients": [107, 44, 51, 39, 139, 20, 78, 35],
        }
    )
