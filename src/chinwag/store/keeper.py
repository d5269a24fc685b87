"""Run the embedded server until no command holds `users.lock`. A script of its own, so that it stays small."""

import fcntl
import os
import subprocess
import sys
import time


def keep(command: list[str]) -> None:
    server = subprocess.Popen(command)
    with open("users.lock") as users:
        while (status := server.poll()) is None or status < 0:
            try:
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.25)
                if status is not None:  # killed while it is still needed
                    server = subprocess.Popen(command)
            else:
                server.terminate()
                server.wait()
                return


if __name__ == "__main__" and os.fork() == 0:  # the command that launched it need not wait for it
    keep(sys.argv[1:])
