"""Find insiders in an organisation's activity logs.

__init__.pyi lists the public names. Each loads on first use, so a command imports only the libraries that it needs.
"""

import lazy_loader

import molehunt.events
import molehunt.features

# The first import of a subpackage binds its name here, which would hide the public function of the same name.
del molehunt.events, molehunt.features

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
