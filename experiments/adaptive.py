"""Do detected regions and the visual sentinel beat the earlier models, and which part helps?"""

from experiments.baselines import HARD, NIC, PAPER_SETTINGS, SOFT
from experiments.command import run_study_command
from tfcaption.studies import Claim, PublishedResult, Study, System

FULL = System("adaptive", "adaptive")
GLOBAL = System("global only", "adaptive", {"regions": "global", "sentinel": False})
LOCAL = System("global and local, no sentinel", "adaptive", {"sentinel": False})
GRID = System("sentinel on the grid", "adaptive", {"regions": "grid"})

STUDY = Study(
    "adaptive",
    settings=PAPER_SETTINGS | {"backbone": "vgg16"},
    claims=(
        Claim(FULL, NIC),
        Claim(FULL, SOFT),
        Claim(FULL, HARD),
        Claim(LOCAL, GLOBAL, "ablation"),
        Claim(FULL, LOCAL, "ablation"),
        Claim(FULL, GRID, "ablation"),
    ),
    published=(
        PublishedResult(
            "COCO",
            "sentinel on the grid",
            "Lu et al. 2017, second-hand",
            (74.2, 58.0, 43.9, 33.2),
            26.6,
            108.5,
        ),
    ),
    notes=(
        "The paper's own figures are not available. Lu et al.'s are for the grid ablation.",
        "adaptive reads VGG's fc7; nic, soft and hard read its last convolution.",
    ),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
