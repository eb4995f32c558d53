"""A model's estimates over many departures, for grids and tipping points."""
