"""What setup.cfg cannot say: the cffi module, and packages that live under several roots."""

from setuptools import find_packages, setup

setup(
    cffi_modules=["tools/build_core.py:builder"],
    packages=[
        *find_packages(include=["fuze_edge*"]),
        *find_packages("sim"),
        *find_packages("host"),
        "fuze_host.firmware",
    ],
    # The C sources ship as data, because `flash` and `export` build them for other boards.
    package_dir={
        "fuze_edge": "fuze_edge",
        "fuze_sim": "sim/fuze_sim",
        "fuze_host": "host/fuze_host",
        "fuze_host.firmware": "firmware",
    },
    include_package_data=True,
)
