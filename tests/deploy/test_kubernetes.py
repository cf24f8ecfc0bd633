"""The manifests. `test_machines.py` runs their commands."""

import pytest
import yaml

from tests.deploy.files import DEPLOY, manifests, pods, tool


def test_the_built_manifests_are_valid_and_name_only_what_exists(tmp_path):
    built = tool("kustomize", "build", DEPLOY / "kubernetes")
    assert (built.returncode, built.stderr) == (0, "")
    (tmp_path / "all.yaml").write_text(built.stdout)
    validated = tool("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    objects = list(yaml.safe_load_all(built.stdout))
    assert (validated.returncode, validated.stdout.count("INFO")) == (0, len(objects)), validated.stdout
    assert "Secret" not in {it["kind"] for it in objects}
    assert "image: regionmatch\n" not in built.stdout
    [settings] = [it["metadata"]["name"] for it in objects if it["kind"] == "ConfigMap"]
    assert built.stdout.count(f"name: {settings}\n") == 1 + built.stdout.count("configMapRef")


@pytest.mark.parametrize("name", pods())
def test_a_pod_is_unprivileged_and_keeps_its_cache(name):
    spec = pods()[name]["spec"]
    [container] = spec["containers"]
    assert spec["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    passing = {volume["name"] for volume in spec["volumes"] if "emptyDir" in volume}
    assert mounts["/tmp"] in passing
    assert name == "scheduler" or mounts["/cache"] not in passing


def test_the_policies_let_in_only_who_needs_each_port():
    labels = {name: pod["metadata"]["labels"] for name, pod in pods().items()}

    def chosen(selector):
        wanted = [(key, [value]) for key, value in selector.get("matchLabels", {}).items()]
        wanted += [(rule["key"], rule["values"]) for rule in selector.get("matchExpressions", [])]
        return {name for name, has in labels.items() if all(has.get(key) in values for key, values in wanted)}

    policies = [it["spec"] for it in manifests()[0] if it["kind"] == "NetworkPolicy"]
    assert set().union(*(chosen(policy["podSelector"]) for policy in policies)) == set(labels)
    allowed = {
        (name, port["port"]): chosen(peer["podSelector"]) if "podSelector" in peer else "other namespaces"
        for policy in policies
        for name in chosen(policy["podSelector"])
        for rule in policy.get("ingress", [])
        for port in rule["ports"]
        for peer in rule["from"]
    }
    assert allowed == {
        ("scheduler", 8786): {"worker", "index", "evaluate"},
        ("worker", 9000): {"scheduler", "worker"},
        ("search", 8000): "other namespaces",
    }


def test_a_workers_memory_limit_is_its_containers_whatever_the_nodes_size():
    [container] = pods()["worker"]["spec"]["containers"]
    limit = container["args"][container["args"].index("--memory-limit") + 1]
    assert limit == container["resources"]["limits"]["memory"] + "B"
