"""The corridor simulator, its demonstrator and the closed-loop exam."""

from fuze_sim.corridor import Corridor, check_fit
from fuze_sim.demonstrator import demonstrate
from fuze_sim.grading import Report, examine, is_kept
from fuze_sim.lessons import Lesson, lesson
from fuze_sim.robot import ACTION_NAMES, SENSOR_NAMES, TICK, Outcome
from fuze_sim.rollout import Episode, roll_out
from fuze_sim.terrain import ALL_SKILLS, COURSE, SKILLS, Start, exam_starts

__all__ = [
    "ACTION_NAMES",
    "ALL_SKILLS",
    "COURSE",
    "SENSOR_NAMES",
    "SKILLS",
    "TICK",
    "Corridor",
    "Episode",
    "Lesson",
    "Outcome",
    "Report",
    "Start",
    "check_fit",
    "demonstrate",
    "exam_starts",
    "examine",
    "is_kept",
    "lesson",
    "roll_out",
]
