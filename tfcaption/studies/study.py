"""The declaration of a study: its systems, claims, checks and published results."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from tfcaption.errors import InputError
from tfcaption.recipes import Recipe, recipe
from tfcaption.studies.caption_statistics import STATISTIC_LABELS

CLAIM_KINDS = ("paper", "ablation", "bound")
CLAIM_METRICS = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "ROUGE_L", "CIDEr")
PROTOCOLS = ("own", "similar")


@dataclass(frozen=True)
class System:
    """A model that a study trains once for each seed.

    Attributes:
        name: Its label in the tables, unique within a study.
        paper: A paper's name, or a `Recipe`.
        settings: The recipe settings that define the system. They override all others.
        decoder: A decoder class that replaces the paper's, as in `tfcaption.train`.
        oracle: Whether it is given words from each image's references, as an upper bound.
        ensemble_size: Above 1, the system is one ensemble of that many seeds.
    """

    name: str
    paper: str | Recipe
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    _: KW_ONLY
    decoder: type | None = None
    oracle: bool = False
    ensemble_size: int = 1

    def __post_init__(self) -> None:
        if self.decoder is not None and not isinstance(self.decoder, type):
            raise InputError(
                f"`decoder` must be a class, not an instance. Received: {self.decoder!r}",
                parameter="decoder",
            )
        if type(self.ensemble_size) is not int or self.ensemble_size < 1:
            raise InputError(
                f"`ensemble_size` must be a positive integer. Received: {self.ensemble_size!r}",
                parameter="ensemble_size",
            )


@dataclass(frozen=True)
class Claim:
    """The hypothesis that `method` scores higher than `baseline`.

    Attributes:
        method: The system that is expected to score higher.
        baseline: The system that it is compared with.
        kind: "paper" for a main claim, "ablation", or "bound" for an oracle's upper bound.
        metric: The metric of the verdict: "Bleu_1" to "Bleu_4", "ROUGE_L" or "CIDEr".
        protocol: The references: each image's "own", or those of "similar" training images.
        all_seeds: Whether to train three seeds even if the first is conclusive.
    """

    method: System
    baseline: System
    kind: str = "paper"
    _: KW_ONLY
    metric: str = "CIDEr"
    protocol: str = "own"
    all_seeds: bool = False

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, CLAIM_KINDS)
        check_choice("metric", self.metric, CLAIM_METRICS)
        check_choice("protocol", self.protocol, PROTOCOLS)
        if self.protocol == "similar" and (self.method.oracle or self.baseline.oracle):
            raise InputError(
                "An oracle reads each image's own references, so its claim requires "
                "`protocol=own`. Received: 'similar'",
                parameter="protocol",
            )


@dataclass(frozen=True)
class PublishedResult:
    """Scores ×100 from the literature, shown beside a study's own.

    Attributes:
        data: The dataset and split.
        model: The model. A system of the same name is listed with it.
        source: Where the scores were read.
        bleu: BLEU-1 to BLEU-4, with `None` for a value that was not published.
        meteor: METEOR.
        cider: CIDEr-D.
    """

    data: str
    model: str
    source: str
    bleu: tuple[float | None, ...]
    meteor: float | None = None
    cider: float | None = None

    def __post_init__(self) -> None:
        if len(self.bleu) != 4:
            raise InputError(
                f"`bleu` must have 4 values, BLEU-1 to BLEU-4. Received: {self.bleu!r}",
                parameter="bleu",
            )


@dataclass(frozen=True)
class Check:
    """A threshold on a caption statistic, applied to every system of a study.

    Attributes:
        figure: The statistic: "copied", "distinct" or "dangling".
        bound: The threshold, as a fraction of the captions.
        below: Whether the statistic must be under `bound`, rather than at least `bound`.
    """

    figure: str
    bound: float
    below: bool = False

    def __post_init__(self) -> None:
        check_choice("figure", self.figure, STATISTIC_LABELS)


@dataclass(frozen=True)
class Study:
    """A set of claims about systems. `StudyRunner` trains the systems and tests the claims.

    Attributes:
        name: The prefix of its results file's name.
        claims: The claims, which determine the systems.
        settings: Recipe settings, such as `backbone` or `epochs`, for every system that has them.
        title: The heading of its report. By default the title of the paper `name`, else `name`.
        beam: The beam size for scoring. By default, that of each system's recipe.
        published: Published scores to show in the report.
        checks: Thresholds on the caption statistics.
        notes: Remarks to show in the report.
    """

    name: str
    claims: Sequence[Claim]
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    beam: int | None = None
    published: Sequence[PublishedResult] = ()
    checks: Sequence[Check] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.claims, Sequence) or {type(x) for x in self.claims} != {Claim}:
            raise InputError(
                f"`claims` must be a non-empty list of `Claim`. Received: {self.claims!r}",
                parameter="claims",
            )
        if isinstance(self.notes, str):
            object.__setattr__(self, "notes", (self.notes,))
        names = [system.name for system in self.systems]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Each system needs a unique name. Received {repeated[0]!r} twice.")

    @property
    def systems(self) -> list[System]:
        """The systems in order of first use, with each baseline before its method."""
        pairs = ((claim.baseline, claim.method) for claim in self.claims)
        return list(dict.fromkeys(system for pair in pairs for system in pair))

    def select_claims(self, kind: str) -> Self:
        """Return the study restricted to the claims of one `kind`, and to their systems."""
        check_choice("kind", kind, sorted({claim.kind for claim in self.claims}))
        return replace(self, claims=[claim for claim in self.claims if claim.kind == kind])

    def create_recipes(self, settings: Mapping[str, Any] | None = None) -> dict[System, Recipe]:
        """Return each system's recipe for seed 0.

        Args:
            settings: Overrides of the study's `settings`. Each must apply to at least one system.
        """
        overrides = settings or {}
        settings = {**self.settings, **overrides}
        defaults = {
            system: system.paper if isinstance(system.paper, Recipe) else recipe(system.paper)
            for system in self.systems
        }
        for name, value in settings.items():
            systems = [system for system, default in defaults.items() if name in vars(default)]
            if not systems:  # `change` raises an error that suggests the closest name.
                defaults[self.claims[0].method].change(**{name: value})
            if name in overrides and all(name in system.settings for system in systems):
                raise InputError(
                    f"The setting {name}={value} has no effect: every system that has it defines "
                    "its own value."
                )
        recipes = {}
        for system, default in defaults.items():
            applicable = {name: value for name, value in settings.items() if name in vars(default)}
            applicable |= system.settings
            if "seed" in applicable or default.seed:
                raise InputError(
                    "A study trains the seeds 0, 1, 2 and so on, so it accepts no seed setting. "
                    f"Received: {applicable.get('seed', default.seed)}"
                )
            recipes[system] = default.change(**applicable)
        for claim in self.claims:
            method, baseline = (
                (recipes[system], system.decoder, system.oracle, system.ensemble_size)
                for system in (claim.method, claim.baseline)
            )
            if method == baseline:
                raise InputError(
                    f"With these settings, {claim.method.name!r} and {claim.baseline.name!r} are "
                    "the same model. A claim requires two different systems."
                )
        return recipes


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(
            f"`{parameter}` must be one of {', '.join(choices)}. Received: {value!r}",
            parameter=parameter,
        )
