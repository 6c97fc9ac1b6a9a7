"""The side of outside_readers.py that runs in other people's environments. It imports nothing of ours.

Each reader prints one line of JSON.
"""

import hashlib
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np


def ouster(pcap, metadata):
    from ouster.sdk import open_source

    digest, scans = hashlib.sha256(), 0
    for frames in open_source(pcap, meta=[metadata]):
        for scan in filter(None, frames):
            digest.update(scan.field("RANGE").tobytes() + scan.field("REFLECTIVITY").tobytes())
            scans += 1
    return {"scans": scans, "digest": digest.hexdigest()}


def rosbags(folder):
    """Every message is decoded twice: by the bag's own definitions, and by those of a stock ROS 2 Jazzy."""
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    stock, counts, times = get_typestore(Stores.ROS2_JAZZY), Counter(), []
    with AnyReader([Path(folder)]) as bag:
        for connection, time_ns, data in bag.messages():
            bag.deserialize(data, connection.msgtype)
            stock.deserialize_cdr(data, connection.msgtype)
            counts[connection.topic] += 1
            times.append(time_ns)
        return {
            "counts": counts,
            "as_listed": counts == {each.topic: each.msgcount for each in bag.connections},
            "stock": all(bag.typestore.hash_rihs01(c.msgtype) == stock.hash_rihs01(c.msgtype) for c in bag.connections),
            "in_order": times == sorted(times),
            "latched": [
                c.topic for c in bag.connections for q in c.ext.offered_qos_profiles if q.durability.value == 1
            ],
        }


def mcap_ros2(folder):
    """A CDR decoder that shares no code with the serialiser."""
    from mcap.reader import make_reader
    from mcap_ros2.decoder import DecoderFactory

    with next(Path(folder).glob("*.mcap")).open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        return Counter(channel.topic for _, channel, _, _ in reader.iter_decoded_messages())


def kiss_icp(loader, folder, choice, deskew="on"):
    """With its default settings. `choice` is a topic or a sequence."""
    from kiss_icp.datasets import dataset_factory
    from kiss_icp.kiss_icp import KissICP
    from kiss_icp.pipeline import OdometryPipeline

    dataset = dataset_factory(dataloader=loader, data_dir=Path(folder), sequence=choice, topic=choice, meta=None)
    pipeline = OdometryPipeline(dataset=dataset)
    if deskew == "off":
        pipeline.config.data.deskew = False
        pipeline.odometry = KissICP(pipeline.config)
    with tempfile.TemporaryDirectory() as results:
        pipeline.config.out_dir = results
        pipeline.run()
    return np.asarray(pipeline.poses).tolist()


def pykitti(folder, sequence):
    import pykitti

    data = pykitti.odometry(folder, sequence)
    return {
        "counts": [len(data), len(data.poses), sum(1 for _ in data.velo), sum(1 for _ in data.rgb)],
        "baseline_m": data.calib.b_rgb,
        "lidar_poses": (np.linalg.inv(data.calib.T_cam0_velo) @ data.poses @ data.calib.T_cam0_velo).tolist(),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
