"""What Flink starts for a PROCESS worker. Beam's own program for that comes only in its container image."""

import argparse
import os

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker.sdk_worker import SdkHarness

parser = argparse.ArgumentParser()
parser.add_argument("--id")
parser.add_argument("--provision_endpoint")
flags = parser.parse_known_args()[0]
provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(grpc.insecure_channel(flags.provision_endpoint))
request = beam_provision_api_pb2.GetProvisionInfoRequest()
info = provision.GetProvisionInfo(request, metadata=[("worker_id", flags.id)]).info
os.environ["FLINK_WORKER_PID"] = str(os.getpid())  # for a test's `preprocess`, which runs in a child
SdkHarness(info.control_endpoint.url, worker_id=flags.id).run()
