"""Google Cloud Storage, with the application's default credentials, or the emulator at STORAGE_EMULATOR_HOST."""

import functools
import http.client
from typing import Any, BinaryIO

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth import exceptions as auth
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from shardwright.records.storage.service import TRANSIENT_STATUSES, Page, Stat

_CHUNK_BYTES = 32 << 20  # of an upload, which the library holds in memory and retries by itself
_CONNECTIONS = 64
_TRANSIENT = (
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    auth.TransportError,
    DataCorruption,
    RetryError,
)


class Gcs:
    @functools.cached_property
    def _client(self) -> Any:
        client = Client(project=None)
        for adapter in client._http.adapters.values():
            adapter.init_poolmanager(_CONNECTIONS, _CONNECTIONS)
        client._http._auth_request.session.hooks["response"].append(_raise_if_transient)
        return client

    def refusal_of(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, GoogleAPICallError):
            return int(error.code or 400), str(error)[:500]
        if isinstance(error, InvalidResponse):
            return error.response.status_code, str(error)[:500]
        if isinstance(error, _TRANSIENT) or isinstance(error.__cause__, auth.TransportError):
            return 503, str(error)
        if isinstance(error, auth.GoogleAuthError):
            return 401, "No Google credentials work here: `gcloud auth application-default login` makes some"
        return None

    def stat(self, bucket: str, key: str) -> Stat:
        (blob := self._blob(bucket, key)).reload(retry=None)
        return Stat(blob.size, str(blob.generation), blob.updated.timestamp())

    def get(self, bucket: str, key: str, start: int, last: int | None) -> bytes:
        part = {} if (start, last) == (0, None) else {"start": start, "end": last, "checksum": None}
        # Raw, since a range of an object with `Content-Encoding: gzip` is otherwise ignored.
        return self._blob(bucket, key).download_as_bytes(raw_download=True, retry=None, **part)

    def page(self, bucket: str, prefix: str, is_deep: bool, most: int, token: str | None) -> Page:
        delimiter = None if is_deep else "/"
        listing = self._client.list_blobs(
            bucket, prefix=prefix, delimiter=delimiter, page_size=most, page_token=token, retry=None
        )
        page = next(listing.pages)
        return Page({blob.name: blob.size for blob in page}, list(page.prefixes), listing.next_page_token)

    def put(self, bucket: str, key: str, content: BinaryIO, size: int, if_tag: str | None) -> None:
        generation = None if if_tag is None else int(if_tag or 0)
        retry = DEFAULT_RETRY if size > _CHUNK_BYTES else None
        self._blob(bucket, key, _CHUNK_BYTES).upload_from_file(
            content, rewind=True, size=size, if_generation_match=generation, retry=retry
        )

    def copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None:
        source, target, token = self._blob(bucket, key), self._blob(to_bucket, to_key), None
        while token := target.rewrite(source, token)[0]:
            pass

    def delete(self, bucket: str, key: str) -> None:
        self._blob(bucket, key).delete(retry=None)

    def _blob(self, bucket: str, key: str, chunk_bytes: int | None = None) -> Any:
        return self._client.bucket(bucket).blob(key, chunk_bytes)


def _raise_if_transient(answer: requests.Response, **_: Any) -> None:
    """Of a token endpoint. Most kinds of credentials drop its status, so that an outage looks like a refusal."""
    if answer.status_code in TRANSIENT_STATUSES:
        answer.raise_for_status()
