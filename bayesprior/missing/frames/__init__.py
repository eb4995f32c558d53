"""Imputing a whole data frame, as a table of all its columns."""
