"""The daemon against the real oneDNN, on the same memory."""

import pytest

from conformance.suite import conforms
from harness import BIN, require

pytestmark = pytest.mark.plain_build


def test_reductions_and_softmax_agree_with_onednn(daemon):
    program = BIN / "against-onednn"
    require(program.exists(), "oneDNN 2 (libdnnl-dev) was not found when the tests were built")
    conforms(daemon.socket, program=[program])
