"""Power, temperature and throttling, from the text of sysfs and vcgencmd.

One shell script fetches the text, so a robot reached over ssh needs nothing installed.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

END = "end"
UNREADABLE = "(no permission)"

# It needs the variable `sysfs`. For each line of input, it prints lines of name=text and then END.
SCRIPT = rf"""
show() {{
    for file; do
        if [ -r "$file" ]; then read -r text <"$file" && printf '%s=%s\n' "$file" "$text"
        elif [ -e "$file" ]; then printf '%s=%s\n' "$file" '{UNREADABLE}'; fi
    done
}}
cd -- "$sysfs" || exit 2
while read -r _; do
    for chip in class/hwmon/hwmon*; do
        read -r name <"$chip/name" || continue
        case $name in
        ina3221) show "$chip/name" "$chip"/in[1-3]_label "$chip"/in[1-3]_input \
            "$chip"/curr[1-3]_input ;;
        ina2*) show "$chip/name" "$chip/power1_input" ;;
        esac
    done
    for chip in bus/i2c/drivers/ina3221x/*/iio*; do
        show "$chip"/rail_name_[0-2] "$chip"/in_power[0-2]_input
    done
    for zone in class/powercap/intel-rapl:*; do
        show "$zone/name" "$zone/energy_uj" "$zone/max_energy_range_uj"
    done
    show class/thermal/thermal_zone*/type class/thermal/thermal_zone*/temp \
        class/thermal/cooling_device*/type class/thermal/cooling_device*/cur_state \
        devices/system/cpu/cpu0/thermal_throttle/*_throttle_count
    if command -v vcgencmd >/dev/null; then
        vcgencmd pmic_read_adc </dev/null
        vcgencmd get_throttled </dev/null
    fi
    echo {END}
done 2>/dev/null
"""

Text = Mapping[str, str]

# On a Jetson one rail may carry all the others.
_INPUT_RAILS = ("VDD_IN", "POM_5V_IN")
_AGX_ORIN_RAILS = ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")
_PI_LIMITS = ("undervoltage", "frequency capped", "throttled", "soft temperature limit")
_PI_SINCE_BOOT_SHIFT = 16
# A Jetson Nano's power chip has no thermometer, and always reports 100 C or 50 C.
_DUMMY_ZONES = ("PMIC-Die",)


@dataclass(frozen=True)
class Counter:
    joules: float
    wraps_at: float


@dataclass(frozen=True)
class Snapshot:
    """Each sensor's name says what it covers."""

    seconds: float
    watts: dict[str, float] = field(default_factory=dict)
    counters: dict[str, Counter] = field(default_factory=dict)
    forbidden: list[str] = field(default_factory=list)
    celsius: float | None = None
    limits: set[str] | None = None
    """What is slowing the processor now; None where nothing tells."""
    limit_counts: dict[str, int] = field(default_factory=dict)
    """Each rises when its limit is met, so it also tells of one between two snapshots."""


def _number(text: Text, name: str) -> float | None:
    """None for a channel that is switched off, or whose read failed."""
    value = text.get(name, "")
    return float(value) if re.fullmatch(r"-?\d+", value) else None


def _matching(text: Text, pattern: str) -> Iterator[re.Match[str]]:
    return filter(None, (re.fullmatch(pattern, name) for name in text))


def _ina3221_rails(text: Text) -> dict[str, float]:
    rails = {}
    for found in _matching(text, r"(class/hwmon/(\w+))/curr([1-3])_input"):
        chip, name, channel = found.groups()
        millivolts, milliamps = _number(text, f"{chip}/in{channel}_input"), _number(text, found[0])
        if millivolts is not None and milliamps is not None:
            label = text.get(f"{chip}/in{channel}_label", f"{name} channel {channel}")
            rails[label] = millivolts * milliamps / 1e6
    for found in _matching(text, r"(.+)/in_power([0-2])_input"):
        if (milliwatts := _number(text, found[0])) is not None:
            rails[text.get(f"{found[1]}/rail_name_{found[2]}", found[0])] = milliwatts / 1e3
    return rails


def _ina3221(text: Text) -> dict[str, float]:
    """Rails are added only where it is known that none feeds another."""
    rails = _ina3221_rails(text)
    for group in *((name,) for name in _INPUT_RAILS), _AGX_ORIN_RAILS:
        if all(name in rails for name in group):
            return {f"INA3221 {' + '.join(group)}": sum(rails[name] for name in group)}
    return {f"INA3221 {name}": watts for name, watts in rails.items()}


def _ina2xx(text: Text) -> dict[str, float]:
    return {
        f"{text.get(f'{found[1]}/name', 'ina').upper()} {found[2]}": microwatts / 1e6
        for found in _matching(text, r"(class/hwmon/(\w+))/power1_input")
        if (microwatts := _number(text, found[0])) is not None
    }


def _pmic(text: Text) -> dict[str, float]:
    readings: dict[str, dict[str, float]] = {"A": {}, "V": {}}
    for found in _matching(text, r"(\w+)_([AV]) (?:current|volt)\(\d+\)"):
        if value := re.fullmatch(r"(-?\d+(?:\.\d+)?)[AV]", text[found[0]]):
            readings[found[2]][found[1]] = float(value[1])
    amps, volts = readings["A"], readings["V"]
    rails = [amps[rail] * volts[rail] for rail in amps if rail in volts]
    return {"PMIC rails, without USB and 5 V loads": sum(rails)} if rails else {}


def _rapl(text: Text) -> dict[str, Counter]:
    """Cores and graphics are counted in their package; memory is not."""
    counters = {}
    for found in _matching(text, r"(class/powercap/intel-rapl:(\d+)(:\d+)?)/energy_uj"):
        zone, package, part = found.groups()
        name = text.get(f"{zone}/name", "")
        energy, most = _number(text, found[0]), _number(text, f"{zone}/max_energy_range_uj")
        if energy is not None and most and (not part or name == "dram"):
            title = f"RAPL {name}-{package}" if part else f"RAPL {name}"
            counters[title] = Counter(energy / 1e6, most / 1e6)
    return counters


def _hottest(text: Text) -> float | None:
    """A Jetson's zones that are powered down read -256 C."""
    readings = [
        _number(text, found[0])
        for found in _matching(text, r"(class/thermal/thermal_zone\d+)/temp")
        if text.get(f"{found[1]}/type") not in _DUMMY_ZONES
    ]
    return max((x / 1e3 for x in readings if x is not None and x > -100_000), default=None)


def _limits(text: Text) -> tuple[set[str] | None, dict[str, int]]:
    states, counts = {}, {}
    if re.fullmatch(r"0x[0-9a-fA-F]+", text.get("throttled", "")):
        bits = int(text["throttled"], 16)
        for bit, name in enumerate(_PI_LIMITS):
            states[name] = bool(bits >> bit & 1)
            counts[name] = bits >> (bit + _PI_SINCE_BOOT_SHIFT) & 1
    for found in _matching(text, r"(class/thermal/cooling_device\d+)/type"):
        state = _number(text, f"{found[1]}/cur_state")
        if state is not None and re.search("cpufreq|cpu-balanced|Processor", text[found[0]]):
            states["slowed to cool"] = states.get("slowed to cool", False) or state > 0
    for found in _matching(text, r".+/(core|package)_throttle_count"):
        if (count := _number(text, found[0])) is not None:
            counts[f"{found[1]} too hot"] = int(count)
    return {name for name, on in states.items() if on} if states or counts else None, counts


def read_snapshot(lines: list[str], seconds: float) -> Snapshot:
    """From what SCRIPT printed before END."""
    pairs = ("".join(filter(str.isprintable, line)).partition("=") for line in lines)
    text = {name.strip(): value.strip() for name, _, value in pairs}
    limits, limit_counts = _limits(text)
    return Snapshot(
        seconds,
        watts=_ina3221(text) | _ina2xx(text) | _pmic(text),
        counters=_rapl(text),
        forbidden=[
            name
            for name, value in text.items()
            if value == UNREADABLE and re.search("energy|input", PurePosixPath(name).name)
        ],
        celsius=_hottest(text),
        limits=limits,
        limit_counts=limit_counts,
    )
