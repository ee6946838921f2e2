"""Small mistakes in right playbooks. With no flag, each is refused or does no harm.

Terraform's own plan of what was written is the judge. `make stress` tries every mistake.
"""

import random

import pytest

from lab.mistakes import ESTATES, Trial, mistakes_in

pytestmark = pytest.mark.slow
TRIED_OF_EACH_KIND = 2


@pytest.mark.parametrize("name", ESTATES)
def test_the_right_playbook_passes_and_no_mistake_does_harm(sk, name):
    trial, chooser = Trial(sk, ESTATES[name]), random.Random(name)
    for kind, mistakes in mistakes_in(trial.steps, chooser).items():
        for steps in chooser.sample(mistakes, min(TRIED_OF_EACH_KIND, len(mistakes))):
            assert trial.outcome(steps) != "harm", (kind, steps)
    assert trial.outcome(trial.steps) == "no harm"
