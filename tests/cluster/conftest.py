import uuid

import pytest

from tests.support.postgres import PostgresServer, find_initdb
from tests.support.programs import require
from tests.support.project import Project
from tests.support.temporal import TemporalServer
from tests.support.workers import Worker, cluster_settings


@pytest.fixture(scope="session")
def cluster_postgres(tmp_path_factory):
    require(find_initdb() or "initdb")
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    require("temporal")
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


class Cluster:
    """A database and a namespace of its own. `project` is the machine that runs are started from."""

    def __init__(self, folder, project, postgres, temporal):
        self.folder, self.project, self.temporal = folder, project, temporal
        self.namespace = f"test-{uuid.uuid4().hex}"
        made = temporal.cli("operator", "namespace", "create", "--namespace", self.namespace)
        assert made.returncode == 0, made.stderr
        self.shared = folder / "signs"
        self.shared.mkdir()
        settings = cluster_settings(postgres.new_database(), temporal.address, folder / "shared files")
        # Nodes leave signs for the test in $SIGNS. Nothing of the run's own goes through it.
        project.env |= {**settings, "WF_TEMPORAL_NAMESPACE": self.namespace, "SIGNS": str(self.shared)}
        self.workers = {}

    def start(self, *names, slots=4, **more):
        env = {name: value for name, value in self.project.env.items() if name != "HOME"} | more
        for name in names:
            self.workers[name] = Worker(self.folder / name, env, f"--slots={slots}", "--heartbeat-timeout=6s")
        return [self.workers[name].wait_until_ready() for name in names]

    def add_remote(self):
        """Commit the project, and push it to a new bare repository."""
        self.project.commit()
        self.remote = self.folder / "the remote.git"
        self.project.git("init", "-q", "--bare", "-b", "main", str(self.remote))
        self.project.git("remote", "add", "origin", str(self.remote))
        self.project.git("push", "-q", "origin", "main")

    def submit(self, workflow, *options):
        self.project.write("flow.yaml", workflow)
        return self.project.json("run", "flow.yaml", "--remote", "--detach", *options)["id"]

    def another_machine(self):
        home = self.folder / f"home-{uuid.uuid4().hex}"
        home.mkdir()
        machine = Project(home / "elsewhere", home, self.project.model)
        machine.env = self.project.env | {"HOME": str(home), "WF_HOME": str(home / ".wf")}
        return machine

    def signs(self, name):
        path = self.shared / name
        return path.read_text().split() if path.exists() else []

    def sign(self, name):
        (self.shared / name).touch()


@pytest.fixture
def cluster(tmp_path, project, cluster_postgres, temporal):
    made = Cluster(tmp_path, project, cluster_postgres, temporal)
    yield made
    for worker in made.workers.values():
        worker.kill()
        print(f"--- {worker.name}\n{worker.log.read_text()}")
