import os
import time

import pytest

from surefoot import Fail, sandboxed
from surefoot.kinds.faults import blaming


@sandboxed(timeout=0.1)
def hang():
    time.sleep(60)


@sandboxed(memory="8MiB")
def swell():
    return len(b"x" * 2**26)


@sandboxed
def die():
    os._exit(1)


@pytest.mark.parametrize(("parser", "code"), [(hang, "timeout"), (swell, "memory"), (die, "crashed")])
def test_a_breach_of_the_sandbox_is_a_fault_of_the_field(parser, code):
    with pytest.raises(Fail, match=f"^{code}: upload: "), blaming("upload"):
        parser()
