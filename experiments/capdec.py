"""Is noise needed to train on sentences alone, and do the projection and the pairs add anything?

Pass the sentences as `--set sentences=FILE`.
"""

from experiments.baselines import PAPER_SETTINGS
from experiments.command import run_study_command
from tfcaption.studies import Claim, Study, System

TEXT_ONLY = System("capdec, sentences alone", "capdec", {"pairs": False, "projection": 0.0})
WITHOUT_NOISE = System(
    "the same without noise", "capdec", {"pairs": False, "projection": 0.0, "noise": 0.0}
)
PROJECTED = System("sentences alone, with the projection", "capdec", {"pairs": False})
BOTH = System("sentences and pairs, with the projection", "capdec")

STUDY = Study(
    "capdec",
    settings=PAPER_SETTINGS | {"backbone": "siglip2-base", "rerank": 0.0},
    claims=(
        Claim(TEXT_ONLY, WITHOUT_NOISE),
        Claim(PROJECTED, TEXT_ONLY, "ablation"),
        Claim(BOTH, PROJECTED, "ablation"),
    ),
    notes=(
        "The papers use CLIP, and CapDec uses GPT-2. Here a small LSTM is trained from scratch on "
        "SigLIP 2, so their published scores are not comparable.",
        "Copied counts the training split's captions, not the sentences.",
    ),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
