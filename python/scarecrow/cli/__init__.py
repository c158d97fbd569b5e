"""The `scarecrow` command."""

import os
import signal
import sys
import warnings

from scarecrow._base.errors import DeviceError, needing_extra
from scarecrow.cli.printing import say


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status. A user's mistake is one line on standard error."""
    given = sys.argv[1:] if arguments is None else arguments
    try:
        with (
            needing_extra("This command", "app" if given[:1] == ["app"] else "cli"),
            warnings.catch_warnings(),
        ):
            import typer

            from scarecrow.cli.commands import commands

            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}", sys.stderr)
            try:
                status = commands(given or ["--help"], "scarecrow", standalone_mode=False)
            except typer.TyperException as error:
                return _fail(f"{error.format_message()} See --help.", 2)
            sys.stdout.flush()
            return status or 0
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, ModuleNotFoundError, DeviceError) as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("There is not enough memory for this file.")
    except KeyboardInterrupt:
        return 130


def run() -> None:
    """Start from a shell."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)  # so that temporary files go
    sys.exit(main())


def _fail(message: str, status: int = 1) -> int:
    say(f"Error: {' '.join(message.splitlines())}", sys.stderr)
    return status
