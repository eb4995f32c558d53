"""Names for tables and axes that PyMC and a DataTree accept, whatever the nodes are called."""

import numpy as np

from ..query import dimension_names, label_array, unused_name
from .structure import Structure


class Names:
    """A node's axis has its name, and its table that name after ``p_``."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.dims = dimension_names(structure.nodes)
        self._taken = set(self.dims.values())
        self._tables = {}
        for name, dim in self.dims.items():
            self._tables[name] = table = f"p_{dim}"
            if table in self._taken:
                self._tables[name] = self.new(table)
            self._taken.add(self._tables[name])

    @property
    def coords(self) -> dict[str, np.ndarray]:
        return {dim: label_array(self.structure.levels[name]) for name, dim in self.dims.items()}

    def table(self, name: str) -> str:
        return self._tables[name]

    def table_dims(self, name: str) -> tuple[str, ...]:
        return tuple(self.dims[member] for member in (*self.structure.parents[name], name))

    def new(self, name: str) -> str:
        """A name that no axis or table has."""
        return unused_name(name.replace("/", "_"), self._taken)
