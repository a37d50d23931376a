"""Our own recipe: do self-critical training and an ensemble help, and are captions well formed?"""

from experiments.baselines import CS_NIC, PAPER_SETTINGS
from experiments.command import run_study_command
from tfcaption.studies import Check, Claim, PublishedResult, Study, System

BEST = System("best", "best")
CROSS_ENTROPY = System(
    "the same without self-critical training", "best", {"self_critical_epochs": 0}
)
ENSEMBLE = System("ensemble of three seeds", "best", ensemble_size=3)

STUDY = Study(
    "best",
    settings=PAPER_SETTINGS | {"backbone": "dinov2-small"},
    claims=(
        Claim(BEST, CROSS_ENTROPY, "ablation"),
        Claim(ENSEMBLE, BEST, "ablation", all_seeds=True),
    ),
    published=(
        PublishedResult(
            "Flickr8k, split not stated",
            "CLIP L/14 and GPT-2",
            "Anshler/CLIP-prefix_blind-guessing, second-hand",
            (70.0, 51.3, 37.2, 26.2),
            25.7,
        ),
        PublishedResult(
            "Flickr8k",
            "soft, on ResNet-101",
            "fuqianya/show-attend-and-tell-paddle, second-hand",
            (67.7, 49.4, 35.0, 24.3),
        ),
        CS_NIC,
    ),
    checks=(Check("dangling", 0.01, below=True), Check("distinct", 0.8)),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
