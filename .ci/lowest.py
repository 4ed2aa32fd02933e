"""Prints a pin for each dependency that pyproject.toml gives a lower bound, at that very bound."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for lines in [project["dependencies"], *project["optional-dependencies"].values()]:
    for requirement in map(Requirement, lines):
        for bound in requirement.specifier:
            if bound.operator == ">=":
                print(f"{requirement.name}=={bound.version}")
