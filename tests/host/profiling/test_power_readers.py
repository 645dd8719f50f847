"""The real shell script on fake sysfs trees, laid out as the drivers document them."""

import json
import os
import time

import pytest
from click.testing import CliRunner

from fuze_edge import Policy
from fuze_host.cli import main
from fuze_host.profiling.places import local_meter
from fuze_host.profiling.power import Draw, draws, joules_a_step, measure_power, thermal_report
from fuze_host.profiling.runs import Job, Run
from fuze_host.profiling.sensors import UNREADABLE, Counter, Snapshot, read_snapshot

PMIC = """\
 3V7_WL_SW_A current(0)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
      HDMI_A current(22)=0.02000000A
 3V7_WL_SW_V volt(8)=3.70000000V
  VDD_CORE_V volt(15)=0.87500000V
      HDMI_V volt(23)=5.00000000V
     EXT5V_V volt(24)=5.10000000V
      BATT_V volt(25)=0.00000000V"""


class Machine:
    def __init__(self, folder):
        self.sysfs, self.bin = folder / "sys $(x) *", folder / "bin"
        self.sysfs.mkdir()
        self.bin.mkdir()
        self.vcgencmd("", "")

    def put(self, folder, **files):
        (self.sysfs / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.sysfs / "draft").write_text(f"{text}\n")
            (self.sysfs / "draft").replace(self.sysfs / folder / name)

    def ina3221(self, number, *rails):
        self.put(f"class/hwmon/hwmon{number}", name="ina3221", in4_input=900, curr4_input=9999)
        for n, (label, millivolts, milliamps) in enumerate(rails, 1):
            files = {f"in{n}_input": millivolts, f"curr{n}_input": milliamps}
            self.put(f"class/hwmon/hwmon{number}", **files, **{f"in{n}_label": label})

    def vcgencmd(self, pmic, throttled):
        script = f"[ $1 = get_throttled ] && echo '{throttled}' || echo '{pmic}'"
        (self.bin / "vcgencmd").write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / "vcgencmd").chmod(0o755)

    def read(self):
        with local_meter(str(self.sysfs)) as meter:
            return meter.read()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return Machine(tmp_path)


def test_an_orin_nano_counts_only_the_rail_that_feeds_the_others(machine):
    machine.ina3221(1, ("VDD_IN", 5000, 1200), ("VDD_CPU_GPU_CV", 5000, 200), ("VDD_SOC", 5000, 30))
    assert machine.read().watts == {"INA3221 VDD_IN": 6.0}


def test_an_agx_orin_adds_its_three_supplies_and_not_the_rail_inside_one(machine):
    supplies = ("VDD_GPU_SOC", 20000, 100), ("VDD_CPU_CV", 20000, 50), ("VIN_SYS_5V0", 5000, 800)
    machine.ina3221(3, *supplies)
    machine.ina3221(4, ("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 100))
    assert list(machine.read().watts.values()) == [7.0]


def test_unknown_rails_are_not_added_and_one_that_fails_to_read_is_left_out(machine):
    machine.ina3221(0, ("motors", 24000, 1000), ("computer", 5000, 500), ("off", 0, 0))
    (broken := machine.sysfs / "class/hwmon/hwmon0/in3_input").unlink()
    broken.mkdir()
    assert machine.read().watts == {"INA3221 motors": 24.0, "INA3221 computer": 2.5}


def test_the_first_jetson_nano_reports_milliwatts_through_iio(machine):
    machine.put(
        "bus/i2c/drivers/ina3221x/6-0040/iio:device0",
        rail_name_0="POM_5V_IN",
        in_power0_input=2450,
        rail_name_1="POM_5V_GPU",
        in_power1_input=40,
    )
    assert machine.read().watts == {"INA3221 POM_5V_IN": 2.45}


def test_ina219_and_ina226_report_microwatts_and_other_chips_are_ignored(machine):
    machine.put("class/hwmon/hwmon0", name="amdgpu", power1_input=50_000_000)
    machine.put("class/hwmon/hwmon1", name="ina219", power1_input=3_200_000, curr1_input=640)
    machine.put("class/hwmon/hwmon2", name="ina226", power1_input=4_000_000)
    assert machine.read().watts == {"INA219 hwmon1": 3.2, "INA226 hwmon2": 4.0}


def test_a_pi_5_pairs_currents_with_voltages_by_name(machine):
    machine.vcgencmd(PMIC, "throttled=0x0")
    snapshot = machine.read()
    assert list(snapshot.watts.values()) == [pytest.approx(0.37 + 1.75 + 0.1)]
    assert thermal_report([snapshot])["throttling"] == []


def test_a_pi_4_has_no_pmic_and_only_limits_met_during_the_profile_count(machine):
    snapshots = []
    for bits in "0x10000", "0x30000", "0x70004":
        machine.vcgencmd('error=1 error_msg="Command not registered"', f"throttled={bits}")
        snapshots.append(machine.read())
    assert not snapshots[0].watts
    assert thermal_report(snapshots[:1])["throttling"] == []
    assert thermal_report(snapshots)["throttling"] == ["frequency capped", "throttled"]


def test_rapl_counts_packages_and_memory_but_not_the_cores_inside(machine):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:0:1": "dram"}
    for zone, name in (zones | {"intel-rapl-mmio:0": "package-0"}).items():
        energy = 7_000_000 if "mmio" in zone else 5_000_000
        machine.put(
            f"class/powercap/{zone}", name=name, energy_uj=energy, max_energy_range_uj=10**8
        )
    counter = Counter(5.0, 100.0)
    assert machine.read().counters == {"RAPL package-0": counter, "RAPL dram-0": counter}


def test_a_counter_that_wraps_gives_the_same_watts():
    readings = (0, 90), (1, 98), (3, 14), (4, 22)
    snapshots = [Snapshot(t, counters={"rapl": Counter(j, 100)}) for t, j in readings]
    assert draws(snapshots) == {"rapl": Draw(8, 0)}


def test_temperature_leaves_out_dummy_and_sleeping_zones_and_a_fan_is_not_throttling(machine):
    zones = ("CPU-therm", 41500), ("PMIC-Die", 100000), ("cv0-thermal", -256000)
    for number, (kind, temp) in enumerate(zones):
        machine.put(f"class/thermal/thermal_zone{number}", type=kind, temp=temp)
    machine.put("class/thermal/cooling_device0", type="pwm-fan", cur_state=2)
    cool = machine.read()
    assert thermal_report([cool]) == {
        "first_celsius": 41.5,
        "most_celsius": 41.5,
        "throttling": None,
    }
    machine.put("class/thermal/thermal_zone0", temp=88000)
    machine.put("class/thermal/cooling_device1", type="cpufreq-cpu0", cur_state=1)
    hot = thermal_report([cool, machine.read()])
    assert hot == {"first_celsius": 41.5, "most_celsius": 88, "throttling": ["slowed to cool"]}


def test_a_rise_within_the_noise_gives_no_energy():
    assert joules_a_step(Draw(3, 0.01), Draw(4, 0.01), 1000) == pytest.approx(1e-3)
    assert joules_a_step(Draw(3, 0.1), Draw(3.1, 0.1), 1000) is None
    assert joules_a_step(Draw(3, 0), Draw(2, 0), 1000) is None


class Load:
    """A timer that draws 5 W for 2,000 steps a second, until the meter has seen that."""

    def __init__(self, machine, meter):
        self.machine, self.meter = machine, meter

    def run(self, job):
        self.machine.put("class/hwmon/hwmon0", power1_input=5_000_000)
        enough = len(self.meter.snapshots) + 4
        while len(self.meter.snapshots) < enough:
            time.sleep(0.01)
        return Run(1000, 0.5, 0, None, None, None)


def test_joules_a_step_are_the_rise_above_idle_over_the_rate(machine):
    machine.put("class/hwmon/hwmon0", name="ina226", power1_input=3_000_000)
    with local_meter(str(machine.sysfs)) as meter:
        report = measure_power(meter, Load(machine, meter), {"learn": Job("learn", 1.5, 1)})
    load = {"watts": 5, "steps_a_second": 2000, "joules_a_step": 1e-3}
    assert report["sensors"] == {"INA226 hwmon0": {"idle_watts": 3, "loads": {"learn": load}}}


def test_a_sensor_that_cannot_be_read_or_never_moves_gives_no_number(machine):
    class Denied:
        def read(self):
            return read_snapshot([f"class/powercap/intel-rapl:0/energy_uj={UNREADABLE}"], 0)

    jobs = {"act": Job("act", 0.1, 1)}
    report = measure_power(Denied(), None, jobs)
    assert not report["sensors"] and "as root" in report["unavailable"]
    machine.put("class/powercap/intel-rapl:0", name="p", energy_uj=9, max_energy_range_uj=10**8)
    with local_meter(str(machine.sysfs)) as meter:
        report = measure_power(meter, None, jobs)
    assert not report["sensors"] and "zero" in report["unavailable"]


def test_the_command_shows_watts_and_a_rails_label_stays_text(machine, tmp_path):
    machine.ina3221(0, ("<b>\x1b[2Jrail", 5000, 500))
    Policy.mlp([4, 8, 2]).save(path := tmp_path / "small.fuze")
    flags = [
        "--sysfs",
        machine.sysfs,
        "--seconds",
        0.5,
        "--ticks",
        3,
        "--html",
        tmp_path / "p.html",
    ]
    result = CliRunner().invoke(main, ["profile", "--policy", path, *map(str, flags), "--json"])
    ((name, sensor),) = json.loads(result.stdout)["power"]["sensors"].items()
    assert name == "INA3221 <b>[2Jrail" and sensor["idle_watts"] == 2.5
    assert {load["joules_a_step"] for load in sensor["loads"].values()} == {None}
    page = (tmp_path / "p.html").read_text()
    assert "&lt;b&gt;[2Jrail" in page and "<b>" not in page
