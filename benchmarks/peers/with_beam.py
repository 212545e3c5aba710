"""Beam's `WriteToTFRecord`, on all cores. The mode is `in_memory` (threads) or `multi_processing`."""

import os
import sys
from typing import Any

import apache_beam as beam
import grpc._server
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from inputs import parts_of, read_part


def serialize(record: Any) -> bytes:
    import with_loop  # here, so that only the workers load TensorFlow

    return with_loop.serialize(record)


def listen_on_loopback() -> None:
    """Beam's servers for its worker processes would listen on every interface."""
    add_port = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: add_port(
        server, f"localhost:{address.rpartition(':')[2]}"
    )


def main(workload: str, source: str, output: str, mode: str) -> None:
    os.environ["PYTHONPATH"] = os.path.dirname(os.path.abspath(__file__))
    listen_on_loopback()
    options = PipelineOptions([], direct_num_workers=len(os.sched_getaffinity(0)), direct_running_mode=mode)
    # DirectRunner's own batch engine, since DirectRunner would first download Prism.
    encoded = JobServiceHandle.encode_pipeline_options(options.get_all_options())
    provision = fn_runner.ExtendedProvisionInfo(beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded))
    with beam.Pipeline(fn_runner.FnApiRunner(provision_info=provision), options) as pipeline:
        _ = (
            pipeline
            | beam.Create(parts_of(workload, source))
            | beam.FlatMap(read_part, workload, source)
            | beam.Map(serialize)
            | beam.io.WriteToTFRecord(f"{output}/data.tfrecord")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
