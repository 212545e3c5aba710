"""The one way to files: on the local disk, on s3:// and on gs://."""

from shardwright.records.storage.checksums import Checksum, SummedStream, checksum, fingerprint, fingerprint_of
from shardwright.records.storage.files import (
    CHUNK_BYTES,
    close_folder,
    create,
    delete,
    delete_file,
    delete_if_empty,
    fetch_ahead,
    is_file,
    is_folder,
    link,
    list_names,
    list_sizes,
    move_folder,
    on_disk,
    open_arrow,
    open_file,
    open_ranges,
    read,
    read_ahead,
    read_into,
    revision,
    size,
    walk,
    write,
    write_if,
)
from shardwright.records.storage.local import DiskFullError, in_parallel
from shardwright.records.storage.memory import remembering
from shardwright.records.storage.paths import is_remote, normal, resolve
from shardwright.records.storage.syncing import start_sync, sync
