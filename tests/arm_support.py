"""Skips a test on a machine that lacks its cross compiler or emulator. `.ci/run` installs them."""

import pytest
from arm_targets import TARGETS

from fuze_host import toolchains


def need(*programs):
    if absent := toolchains.missing(*programs):
        pytest.skip(toolchains.install_line(*absent))


def target_named(name):
    need(*TARGETS[name].programs)
    return TARGETS[name]
