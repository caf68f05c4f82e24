import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from pyrf_structure.r.probe import installation

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

IS_PRESENT = {
    "r": lambda: {"randomForest", "ranger"} <= set(installation().packages),
    "treespace": lambda: {"ape", "treespace"} <= set(installation().packages),
    "browser": lambda: shutil.which("chromium") is not None,
}


def pytest_runtest_setup(item):
    """Skip what this machine lacks, unless PYRF_STRUCTURE_REQUIRE lists it."""
    required = os.environ.get("PYRF_STRUCTURE_REQUIRE", "").split(",")
    for need, is_present in IS_PRESENT.items():
        if item.get_closest_marker(need) and not is_present():
            (pytest.fail if need in required else pytest.skip)(f"{need} is not installed")
