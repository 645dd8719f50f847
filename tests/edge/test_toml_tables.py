import math

import pytest

from fuze_edge import FuzeError
from fuze_edge.toml_tables import read_toml


@pytest.fixture
def table(tmp_path):
    def build(content):
        path = tmp_path / "settings.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_toml(path)

    return build


def test_keys_and_choices_are_found_however_they_are_spelt(table):
    found = table('\ufeffTick-Rate = 50\r\n[Limits]\r\nMODE = "Real Time"\r\nhigh = inf\r\n')
    found.allow("tick_rate", "limits")
    assert found.numbers("tick_rate", 2) == [50, 50]
    assert found.table("limits").choice("mode", ["real_time"]) == "real_time"
    assert found.table("limits").number("high", infinite=True) == math.inf
    assert found.flag("absent", False) is False


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "'rate' is missing"),
        ('rate = "50"', "without quotes"),
        ("rate = true", "must be a number"),
        ("rate = nan", "must be a number"),
        ("rate = inf", "finite"),
        ("rate = 1" + "0" * 400, "finite"),
        ("rate = 1\nRate = 2", "given twice"),
        ("\nrate = 0,5", "line 2.*'rate = 0,5'"),
        ("rate = 1\n# größe".encode("cp1252"), "line 2 is not UTF-8"),
    ],
)
def test_a_bad_value_is_refused_with_the_file_and_the_cause(table, content, message):
    with pytest.raises(FuzeError, match=f"settings.toml.*{message}"):
        table(content).number("rate")
