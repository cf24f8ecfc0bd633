"""Reading the files of `deploy/`, so that tests run the commands that are really in them."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.hosts import PATH, ROOT

DEPLOY = ROOT / "deploy"
TOKEN = "made-up-token-for-a-test"


def tool(name, *arguments, **options):
    """Run a validator, and give its result."""
    found = shutil.which(name, path=PATH) or pytest.skip(f"put `{name}` on PATH to run this test")
    return subprocess.run([found, *arguments], capture_output=True, text=True, **options)


def swapped(text, swaps):
    """`text` with this test's addresses and folders in place of the deployment's."""
    return re.sub("|".join(map(re.escape, swaps)), lambda match: str(swaps[match[0]]), text)


def manifests():
    """The Kubernetes objects, and the settings that their pods get."""
    whole = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
    texts = [(DEPLOY / "kubernetes" / name).read_text() for name in whole["resources"]]
    settings = dict(line.split("=", 1) for line in whole["configMapGenerator"][0]["literals"])
    return [found for text in texts for found in yaml.safe_load_all(text)], settings


def pods():
    """Each workload's pod template, by its name."""
    kinds = ("Deployment", "StatefulSet", "CronJob")
    specs = {it["metadata"]["name"]: it["spec"] for it in manifests()[0] if it["kind"] in kinds}
    return {name: spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for name, spec in specs.items()}
