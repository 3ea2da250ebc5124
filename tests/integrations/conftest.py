import importlib.util
import os
import sys

import pytest

from tests.support.optional import library, program


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = library("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = library("pyspark.sql")
    if "JAVA_HOME" not in os.environ:
        program("java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            sql.SparkSession.builder.master("local[2,2]")  # two cores, and two attempts at each task
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("spark")))
            .getOrCreate()
        )
        yield session
        session.stop()


def pytest_ignore_collect(collection_path):
    """Without a GPU its tests do not apply, which is not the same as being skipped for a missing library."""
    if collection_path.name != "test_gpu.py":
        return None
    return importlib.util.find_spec("torch") is None or not importlib.import_module("torch").cuda.is_available()
