"""Pretrained image models and their preprocessing."""

from tfcaption.features.backbones.backbone import Backbone
from tfcaption.features.backbones.hub import NAMED_BACKBONES
from tfcaption.features.backbones.loading import load_backbone, normalize_backbone_source

__all__ = ["NAMED_BACKBONES", "Backbone", "load_backbone", "normalize_backbone_source"]
