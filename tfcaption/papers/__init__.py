"""The papers' decoders. Subclass one and override a `create_*` method to change one part."""

from tfcaption.papers.attention_decoder import AttentionDecoder
from tfcaption.papers.registry import PAPERS

_DECODERS = {paper.decoder.__name__: paper.decoder for paper in PAPERS.values()}
globals().update(_DECODERS)

__all__ = ["AttentionDecoder"]
__all__ += list(_DECODERS)
