"""The library's own exceptions."""


class DivergenceError(ValueError):
    """Training produced infinity or NaN. The network has been put back to finite weights."""


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


class DeviceError(RuntimeError):
    """A device was asked for that this machine or installation cannot offer."""
