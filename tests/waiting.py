import time


def wait_for(condition, seconds=300):
    """Returns the condition's first true value. The limit is for a machine far slower than usual."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.1)
    return value
