"""The soak, small and seeded, and the proof that its checks can fail."""

import subprocess
import sys

import pytest

from benchmarks.release_soak import WRONG
from benchmarks.soak import hand_off, rolling
from benchmarks.soak.checks import CHECKS, TWICE
from tests.support.paths import ROOT
from tests.support.postgres import NO_POSTGRES, find_postgres


def soak(options):
    command = [sys.executable, "-m", "benchmarks.soak", "--refunds=40", "--reviewers=3", *options.split()]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(("database", "provider"), [("sqlite", "wechat"), ("postgres", "stripe")])
@pytest.mark.parametrize(("way", "checks"), [("desk", CHECKS), ("application", hand_off.CHECKS)])
def test_every_check_holds(database, provider, way, checks):
    if database == "postgres" and not find_postgres():
        pytest.skip(NO_POSTGRES)
    run = soak(f"--database {database} --provider {provider} --resume {way} --threads=20 --kills=8")
    assert (run.returncode, run.stdout.count("  held ")) == (0, len(checks)), run.stdout + run.stderr


def test_rolling_restarts_of_the_ready_worker_need_no_person():
    run = soak("--database sqlite --resume worker --takers=3 --threads=20 --kills=10")
    assert (run.returncode, run.stdout.count("  held ")) == (0, len(rolling.Soak.checks)), run.stdout + run.stderr


def test_without_the_lock_and_the_idempotency_a_refund_is_paid_twice():
    run = soak("--database sqlite --provider stripe --resume desk --kills=2 --without lock idempotency")
    assert (run.returncode, f"FAILED {TWICE}" in run.stdout) == (1, True), run.stdout + run.stderr


@pytest.mark.parametrize(
    ("option", "fails"), [("--way=attach", False), ("--way=hand-off", False), ("--without-guard", True)]
)
def test_releases_and_changed_prices_lead_to_wrong_actions_only_without_the_guard(option, fails):
    command = [sys.executable, "-m", "benchmarks.release_soak", "--threads=16", "--releases=4", option]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, f"FAILED {WRONG}" in run.stdout) == (fails, fails), run.stdout + run.stderr
