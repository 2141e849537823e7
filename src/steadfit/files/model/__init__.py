"""The model file. docs/reference/model-file.md describes its format."""


class ModelFileError(ValueError):
    """A file is not a model file that this version can read."""
