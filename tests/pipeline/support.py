from mrfseg.pipeline.conform import conform
from mrfseg.pipeline.cropping import marked
from mrfseg.settings.method import Settings


def cropped(subject, zeros=False, **options):
    """A subject's files, checked and cropped to its mask."""
    settings = Settings(**options)
    return marked(conform(subject, settings), settings, zeros)
