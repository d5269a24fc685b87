"""What people attach: documents go to the model as text, and images as our own shrunken copy."""

from chinwag.features.attachments.images import WithImages, delete_files
from chinwag.features.attachments.reading import read_attachments

__all__ = ["WithImages", "delete_files", "read_attachments"]
