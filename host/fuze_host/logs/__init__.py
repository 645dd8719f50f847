"""Recorded logs, streamed as rows of observations and targets in constant memory."""

from fuze_host.logs.columns import Layout
from fuze_host.logs.reader import read_log
from fuze_host.logs.rows import Rows

__all__ = ["Layout", "Rows", "read_log"]
