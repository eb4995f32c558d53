"""How much do the prior and the missing answers matter?

The public names are listed in ``__init__.pyi`` and load on first use, so that work on tables does
not pay for importing PyMC.
"""

import lazy_loader

from .core.isolation import rare_collections as _rare_collections

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _rare_collections()(__getattr__)
__version__ = "0.1.0"
