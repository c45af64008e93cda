"""Counts SIGINTs until a line comes on stdin, and then tells how many there were."""
import os
import signal
import sys


def main() -> None:
    # One byte is written for each delivery, even if Python calls the handler only once for two.
    deliveries, wakeup = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\n"))
    print("listening", flush=True)
    sys.stdin.readline()
    print(f"interrupts={len(os.read(deliveries, 100))}")


if __name__ == "__main__":
    main()
