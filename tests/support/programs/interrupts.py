"""Counts SIGINTs until a line comes on stdin, and then tells how many there were."""
import os
import select
import signal
import sys


def main() -> None:
    # One byte is written for each delivery, even if Python calls the handler only once for two.
    deliveries, wakeup = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup)
    # Python puts off a handler whose signal comes just before a blocking call until that returns.
    # So the handler does nothing, and the pipe is what is waited for.
    signal.signal(signal.SIGINT, lambda *_: None)
    print("listening", flush=True)
    count = 0
    while deliveries in select.select([deliveries, 0], [], [])[0]:
        count += len(os.read(deliveries, 100))
        print("interrupted", flush=True)
    sys.stdin.readline()
    print(f"interrupts={count}")


if __name__ == "__main__":
    main()
