"""The files of builds that are running or have died.

OUTPUT/.staging/TOKEN belongs to one graph, and TOKEN/VERSION to one run of it: a template has many. Scratch lies
there too, or in a folder of the same shape in a temp location, which the heartbeats name.
"""

from shardwright.records.staging.running import Staging
from shardwright.records.staging.sweeping import running_versions, sweep

__all__ = ["Staging", "running_versions", "sweep"]
