import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from fuze_edge import FuzeError
from fuze_sim import COURSE, SKILLS, exam_starts

NAME = "fuze_sim.gym_env:Corridor-v0"


def play(env, act, **reset):
    obs, info = env.reset(**reset)
    total, terminated, truncated = 0.0, False, False
    while not (terminated or truncated):
        obs, reward, terminated, truncated, info = env.step(act(info))
        assert obs in env.observation_space
        total += reward
    return total, truncated, info["outcome"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("skill", [*SKILLS, COURSE])
def test_passes_gymnasiums_checker(skill):
    check_env(gymnasium.make(NAME, skill=skill).unwrapped)


def test_the_demonstrator_earns_the_corridors_length():
    env = gymnasium.make(NAME, skill="beam")
    total, truncated, outcome = play(env, lambda info: info["target"], options={"start": 2})
    assert (truncated, outcome) == (False, "passed")
    assert total == pytest.approx(exam_starts("beam")[2].length, abs=0.2)


def test_a_fault_terminates_and_lateness_truncates():
    env = gymnasium.make(NAME, skill="hurdles")
    total, truncated, outcome = play(env, lambda info: info["target"] - [0, 0, 1, 0, 0], seed=1)
    assert (total < 0, truncated, outcome) == (True, False, "trip")
    assert play(env, lambda info: np.array([-1, 0, 0, 1, 0]), seed=1)[1:] == (True, "late")


def test_random_actions_stay_inside_the_observation_space():
    env = gymnasium.make(NAME, skill="zigzag")
    env.action_space.seed(0)
    for seed in range(20):
        play(env, lambda info: np.sign(env.action_space.sample()), seed=seed)


def test_an_unknown_start_is_refused():
    with pytest.raises(FuzeError, match="0 to 4"):
        gymnasium.make(NAME).reset(options={"start": 5})
