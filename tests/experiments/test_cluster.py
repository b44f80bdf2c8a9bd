"""A real Ray cluster, on loopback."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from mir_perception.training_data import PairedEpisode, list_episode_paths
from mir_utils.errors import InputError
from mir_utils.parallel import Workers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray asks the clouds' metadata services where it is.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 2, "include_dashboard": False, "object_store_memory": 10**8}
        ray_cluster = Cluster(initialize_head=True, head_node_args=head)
        assert ray_cluster.address.startswith("127.0.0.1:")
        yield ray_cluster.address
        ray_cluster.shutdown()


def test_cluster_map_retries_a_killed_worker_and_propagates_errors(cluster):
    def square(number):
        if number == 3 and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if number < 0:
            raise InputError("Give a positive number.")
        return number**2

    assert list(Workers(cluster=cluster).map(square, range(20), "squares")) == [n**2 for n in range(20)]
    assert Path("killed").exists()
    with pytest.raises(InputError, match=r"^Give a positive number\.$"):
        list(Workers(cluster=cluster).map(square, [-1], "squares"))


def test_commands_give_the_same_results_on_a_cluster_as_locally(cluster, mir, stack_bag):
    shutil.copytree(stack_bag, "recordings/one")

    def run_commands(name, *worker_options):
        mir("generate", "--out", f"{name}/data", "--episodes", 2, "--frames", 2, *worker_options)
        mir("evaluate", "recordings", "--out", f"{name}/evaluation", *worker_options)
        outcomes = json.loads(mir("benchmark", "shapes", "--count", 1, "--json", *worker_options))["outcomes"]
        return (
            [PairedEpisode.load(path).blob.tobytes() for path in list_episode_paths(Path(name, "data"))],
            Path(name, "evaluation/recordings/one/trajectory.csv").read_bytes(),
            [outcome | {"seconds": 0} for outcome in outcomes],
        )

    assert run_commands("cluster", "--cluster", cluster) == run_commands("here", "--workers", 1)
