"""What the Dockerfile installs."""

import re
import tomllib

from packaging.requirements import Requirement

from tests.support.paths import ROOT


def test_the_image_has_every_extra_for_users_at_the_tested_versions():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    recipe = (ROOT / "Dockerfile").read_text()
    [installed], [pins] = re.findall(r"/source\[(.*)\]", recipe), re.findall(r"--constraint /source/(\S+)", recipe)
    assert set(installed.split(",")) == extras.keys() - {"dev"}
    assert re.search(rf"(?m)^COPY .*{pins} ", recipe)
    pinned = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", (ROOT / pins).read_text()))
    for needed in (Requirement(line) for name in installed.split(",") for line in extras[name]):
        assert pinned[needed.name] in needed.specifier
