"""Exit status: 0 when all went well, 1 when some files failed, 2 for a wrong call."""

import gc
import logging
import os
import sys
import threading
from collections.abc import Sequence

from torchse.cli.arguments import parse
from torchse.errors import UsageError
from torchse.system.environment import concealed

log = logging.getLogger("torchse")


class _AboveProgress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(concealed(self.format(record)), file=sys.stderr)


def main(argv: Sequence[str]) -> int:
    handler = _AboveProgress()
    log.addHandler(handler)
    log.setLevel(logging.INFO if os.environ.get("LOCAL_RANK", "0") == "0" else logging.ERROR)
    try:
        args = parse(argv)
        from tqdm import tqdm

        from torchse.cli import commands

        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which our quick exit would leak

        return 0 if getattr(commands, args.command)(args) else 1
    except UsageError as error:
        log.error("error: %s", error)
        return 2
    except OSError as error:
        log.error("error: %s", error)
        return 1
    except KeyboardInterrupt:
        log.error("interrupted: run the same command to go on")
        return 130
    finally:
        log.removeHandler(handler)


def run() -> None:
    """The `torchse` program. Collecting garbage while PyTorch loads, and unloading it at the end,
    would take longer than enhancing a short file."""
    gc.set_threshold(200_000)
    status = main(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
