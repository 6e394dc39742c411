"""Volumes and settings in, a segmentation out."""

from mrfseg.pipeline.assembling import assemble
from mrfseg.pipeline.preparing import Prepared, prepare
from mrfseg.pipeline.stages import evaluate, segment
from mrfseg.pipeline.subject import Subject

__all__ = ["Prepared", "Subject", "assemble", "evaluate", "prepare", "segment"]
