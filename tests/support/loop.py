"""The gateway's kind of event loop on a thread, so that a test can use blocking clients."""

import asyncio
import sys
import threading
from contextlib import contextmanager

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop


@contextmanager
def background_loop():
    """Gives a function that runs a coroutine there and returns its result."""
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result(30)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
