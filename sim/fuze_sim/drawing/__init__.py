"""Pictures of real rollouts and scores. Importing this package needs the `plot` extra."""

from fuze_edge.extras import require

require("matplotlib", "plot")
require("PIL", "plot")
