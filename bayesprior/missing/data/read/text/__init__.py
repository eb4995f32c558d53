"""Finding the header and the cases among the rows of a text file or a sheet."""
