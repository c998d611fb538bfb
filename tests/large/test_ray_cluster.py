"""Jobs from a store to a store, on a Ray cluster of two nodes on loopback. `make test-minio` runs this."""

from corpus_files import documents, jsonl, mixed_corpus
from support import run_python

from fastbpe.corpus import mix, tokenize, verify

OPTIONS = {"shard_size": 20_000, "on_error": "skip"}
ON_TWO_NODES = """
import threading, time
import ray, ray.cluster_utils
from fastbpe import corpus

def remove_the_second_node():
    while ray.available_resources().get("CPU"):  # until both nodes are at work
        time.sleep(0.01)
    time.sleep(1.5)
    cluster.remove_node(second, allow_graceful=False)
    print("removed")

cluster = ray.cluster_utils.Cluster()
try:
    node = dict(num_cpus=1, object_store_memory=10**8, node_ip_address="127.0.0.1", include_dashboard=False)
    cluster.add_node(**node)
    second = cluster.add_node(**node)
    ray.init(cluster.address, log_to_driver=False)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
    threading.Thread(target=remove_the_second_node, daemon=True).start()
    {job}
finally:
    ray.shutdown()
    cluster.shutdown()
"""


def test_tokenizing_with_faults_and_a_lost_node(bucket, private_ray, tmp_path):
    mixed_corpus(tmp_path / "data", 3000)
    for number, text in enumerate(documents(1010, seed=1)):
        (tmp_path / "data" / f"d{number}.jsonl").write_bytes(jsonl([text]))
    bucket.upload(tmp_path / "data", "data")
    tokenize("data", "local", **OPTIONS)
    faults = bucket.fail_at_random(0.03)
    job = f"corpus.tokenize({bucket / 'data'!r}, {bucket / 'out'!r}, ray=True, **{OPTIONS})"
    assert "removed" in run_python(ON_TWO_NODES.format(job=job), "-W", "ignore")
    assert len(set(faults)) == 5
    assert verify(bucket / "out")["shards"] == verify("local")["shards"]


def test_mixing_with_faults_and_a_lost_node(bucket, private_ray, tmp_path):
    mixed_corpus(tmp_path / "data", 6000)
    tokenize("data", "source", **OPTIONS)
    bucket.upload(tmp_path / "source", "source")
    mix("source", "local", shard_size=30_000)
    bucket.fail_at_random(0.03)
    job = f"corpus.mix({bucket / 'source'!r}, {bucket / 'out'!r}, ray=True, shard_size=30_000)"
    assert "removed" in run_python(ON_TWO_NODES.format(job=job), "-W", "ignore")
    assert verify(bucket / "out")["shards"] == verify("local")["shards"]
