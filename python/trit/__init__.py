"""trit runs 1-bit and ternary language models. This module is a thin layer over its C library.

with trit.Model("bonsai2-2b") as model:
    print(model.chat("Why is the sky blue?").text)
"""

from ._library import lib as _lib
from ._model import Model, Stream
from ._program import pull
from ._types import Call, Error, Info, Message, Piece, Reply, Sampling, Tool

__all__ = ["Call", "Error", "Info", "Message", "Model", "Piece", "Reply", "Sampling", "Stream", "Tool", "pull"]
__version__: str = _lib.trit_version().decode()
