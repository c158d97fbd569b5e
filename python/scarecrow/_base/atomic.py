"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

Path: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, which replaces it once it is flushed to the disk.

    After an error, a crash or a full disk, any old file is as it was.
    """
    import shutil

    if os.path.exists(path) and not os.path.isfile(path):  # never replace a pipe or a device
        with open(path, "wb") as file:
            yield file
        return
    destination = os.path.realpath(path)  # replace a link's target, not the link
    temporary = os.path.join(os.path.dirname(destination), f".scarecrow-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(destination, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, destination)
    except OSError as error:
        if error.filename not in (None, temporary):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def write(path: Path, data: bytes) -> None:
    """Put `data` at `path`."""
    with replacing(path) as file:
        file.write(data)
