"""Goes past each limit of the manual, under a cap on memory and time.

python tests/inputs/past_limits.py FOLDER ROW...
"""

import json
import logging
import resource
import sys
import threading
import traceback
from pathlib import Path

import limits_cut
import limits_forge
import limits_refused
from folkmoot.storage.errors import Error
from limits_world import World

MEMORY, SECONDS = 512 << 20, 120
PAST = limits_refused.PAST | limits_cut.PAST | limits_forge.PAST

if __name__ == "__main__":
    # The store's map is read-only, and so does not count as data.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    threading.stack_size(1 << 20)  # The cap counts all of a stack, used or not.
    logging.disable()
    world = World(Path(sys.argv[1]))
    for row in sys.argv[2:]:
        for figure, go_past in PAST[row].items():
            try:
                outcome = str(go_past(world))
            except Error as error:
                outcome = error.message + " " + error.hint
            except Exception as error:
                outcome = type(error).__name__
                traceback.print_exc(-3)
            print(json.dumps([row, figure, outcome[-2000:]]), flush=True)
    world.link.close()
