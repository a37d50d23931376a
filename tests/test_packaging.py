"""pyproject.toml and requirements.lock agree with each other, and with the source's imports."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def list_requirements(extras):
    groups = [PROJECT["dependencies"], *(PROJECT["optional-dependencies"][x] for x in extras)]
    requirements = [Requirement(line) for group in groups for line in group]
    return [requirement for requirement in requirements if requirement.name != "tfcaption"]


def test_lock_file_satisfies_requirements_and_has_no_url():
    lines = (ROOT / "requirements.lock").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert not any(pin.url for pin in pins)
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    for requirement in list_requirements(PROJECT["optional-dependencies"]):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier


def test_imported_packages_are_declared():
    modules = set()
    for path in (ROOT / "tfcaption").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    extras = PROJECT["optional-dependencies"].keys() - {"dev"}
    declared = {canonicalize_name(requirement.name) for requirement in list_requirements(extras)}
    distributions = packages_distributions()
    undeclared = {
        module
        for module in modules - sys.stdlib_module_names - {"tfcaption"}
        if declared.isdisjoint(map(canonicalize_name, distributions.get(module, [module])))
    }
    assert undeclared == set()
