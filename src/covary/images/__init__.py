"""Pictures compressed by the principal components of their patches."""

from covary.images.compression import CompressedImage, compress
from covary.images.picture import Picture
from covary.images.sheet import comparison_sheet

__all__ = ["CompressedImage", "Picture", "comparison_sheet", "compress"]
