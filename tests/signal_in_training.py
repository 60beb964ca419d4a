"""Run `w2v`, and raise a signal at a point of training that does not depend on timing.

Usage: signal_in_training.py SIGNAL FRACTION EVENT RANK ARGS...

SIGNAL is raised at the first EVENT after FRACTION of the words has been trained. EVENT is
`progress`, or one of Python's audit events, such as `os.rename`. Under MPICH, only RANK raises it.
SIGNAL 0 prints a line instead, for a test that sends its own signal.
"""

import os
import signal
import sys

from w2vcli.cli import main
from w2vcli.progress import Progress

signum, fraction, event, rank = int(sys.argv[1]), float(sys.argv[2]), *sys.argv[3:5]
del sys.argv[1:5]
total_word_count = None
is_due = is_sent = False


def handle_event(name, _arguments=()):
    global is_sent
    if name == event and is_due and not is_sent:
        is_sent = True
        if signum:
            signal.raise_signal(signum)
        else:
            os.write(2, b"training has started\n")


def patch_progress(progress_class):
    start, advance_to = progress_class.start, progress_class.advance_to

    def patched_start(self, stage, total, unit):
        global total_word_count
        total_word_count = total if stage == "training" else None
        start(self, stage, total, unit)

    def patched_advance_to(self, done):
        global is_due
        is_due = is_due or (total_word_count is not None and done >= fraction * total_word_count)
        advance_to(self, done)
        handle_event("progress")

    progress_class.start, progress_class.advance_to = patched_start, patched_advance_to


if os.environ.get("PMI_RANK", rank) == rank:
    for progress_class in (Progress, *Progress.__subclasses__()):
        patch_progress(progress_class)
    sys.addaudithook(handle_event)
main()
