"""Every job, by suite and by name."""

from cliffs import CLIFFS
from nexmark import NEXMARK
from workloads import WORKLOADS

SUITES = {"main": WORKLOADS, "cliffs": CLIFFS, "nexmark": NEXMARK}
JOBS = WORKLOADS | CLIFFS | NEXMARK
