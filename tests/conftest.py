import shutil

from hypothesis import HealthCheck, settings
from support import skip_unless_required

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
    for need, is_present in IS_PRESENT.items():
        if item.get_closest_marker(need) and not is_present():
            skip_unless_required(need, f"{need} is not installed")
