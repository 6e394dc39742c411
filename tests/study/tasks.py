"""Work for workers, in a module that they can import."""

import os
import signal

from mrfseg.errors import InputError


def obey(order):
    if order == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if order == "refuse":
        raise InputError("refused")
    return os.getpid()
