"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

Path: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft beside `path`, which takes its place once it is whole and on the disk.

    After an error, a crash or a full disk, any old file is as it was.
    """
    import shutil

    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        with open(path, "wb") as file:
            yield file
        return
    destination = os.path.realpath(path)  # through a link, not over it
    draft = os.path.join(os.path.dirname(destination), f".scarecrow-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(destination, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, destination)
    except OSError as error:
        if error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def write(path: Path, data: bytes) -> None:
    """Put `data` at `path`."""
    with replacing(path) as file:
        file.write(data)
