"""The names of a network's tables in a PyMC model or a DataTree."""

from ..ask.naming import Naming
from .structure import Structure


class NetworkNaming(Naming):
    """A node's table has the name of its dimension after ``p_``."""

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure.levels)
        self._parents = structure.parents
        self._tables: dict[str, str] = {}
        for name, dim in self.dims.items():
            self._tables[name] = self.new(f"p_{dim}")
            self._taken.add(self._tables[name])

    def table(self, name: str) -> str:
        return self._tables[name]

    def table_dims(self, name: str) -> tuple[str, ...]:
        return self.dims_of((*self._parents[name], name))
