"""Small published tables. Each function's docstring gives the source to cite."""

from .studies import ankylosing_spondylitis, eight_schools, sleep
from .surveys import chile, crime_survey, slovenia

__all__ = ["ankylosing_spondylitis", "chile", "crime_survey", "eight_schools", "sleep", "slovenia"]
