"""The HTTP side that both SDKs share: a client for each provider, and a reply as a series of JSON values."""

import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import httpx2

from backend import limits, vault
from backend.providers.messages import Endpoint, SendFailed, Watcher
from backend.providers.protocols import failures

CONNECT_SECONDS = 10
LISTING_SECONDS = 15
END_OF_STREAM = {"type": "done"}
# Each token comes wrapped in a few hundred bytes of JSON.
STREAM_BYTES = 100 * limits.REPLY_CHARS


class Wire:
    def __init__(self, sdk: ModuleType, endpoint: Endpoint, base_url: str) -> None:
        self._sdk = sdk
        self._endpoint = endpoint
        self._base_url = base_url

    @contextmanager
    def post(self, path: str, body: dict[str, Any], watcher: Watcher) -> Iterator[Iterator[dict[str, Any]]]:
        """The events of a streamed reply, or the one value of a plain reply.

        The SDKs' typed streams reject what real servers send, and cost several times the CPU.
        """
        with self._client() as client:
            response = client.post(path, body=body, cast_to=httpx2.Response, stream=True)
            with closing(response):
                watcher.on_loss(lambda: _break_off(response))
                try:
                    yield self._values(response)
                finally:
                    watcher.on_loss(None)

    def get(self, path: str, **params: object) -> Any:
        with self._client() as client:
            options = {"params": params, "timeout": LISTING_SECONDS}
            return client.get(path, cast_to=httpx2.Response, options=options).json()

    def _values(self, response: httpx2.Response) -> Iterator[dict[str, Any]]:
        streamed = "event-stream" in response.headers.get("content-type", "")
        payloads = (
            (event.data for event in httpx2.EventSource(response, None)) if streamed else [response.read()]
        )
        for payload in payloads:
            if response.num_bytes_downloaded > STREAM_BYTES:
                raise failures.endless(self._endpoint)
            if payload:
                value = END_OF_STREAM if payload == "[DONE]" else json.loads(payload)
                if value.get("error"):
                    raise failures.reported_in_reply(self._endpoint, value)
                yield value

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Lends a client, and turns whatever goes wrong meanwhile into SendFailed."""
        idle = _idle_clients(self._sdk, self._endpoint)
        try:
            client = idle.pop()
        except IndexError:
            with _building:
                client = _new_client(self._sdk, self._base_url, self._endpoint)
        try:
            yield client
        except self._sdk.APIStatusError as error:
            raise failures.from_status(self._endpoint, error.response) from None
        except self._sdk.APIConnectionError as error:
            raise failures.from_transport(self._endpoint, error.__cause__) from None
        except httpx2.RequestError as error:
            raise failures.from_transport(self._endpoint, error) from None
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise failures.unreadable(self._endpoint) from None
        finally:
            idle.append(client)


@lru_cache(maxsize=64)
def _idle_clients(*identity: object) -> list[Any]:
    """Each client has one connection. A shared pool polls every one of its sockets for each request."""
    return []


def _new_client(sdk: ModuleType, base_url: str, endpoint: Endpoint) -> Any:
    # The SDKs add keys and headers from the environment, whatever address they are pointed at.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        os.environ.pop(name, None)
    try:
        address = httpx2.URL(base_url)
    except httpx2.InvalidURL:
        raise SendFailed(
            f"{base_url} is not a valid address. Correct it on the provider's page.", reached=False
        ) from None
    client = sdk.Client(
        api_key=vault.decrypt(endpoint.encrypted_key) if endpoint.encrypted_key else "none",
        base_url=address.copy_with(query=None),
        default_query=dict(address.params),
        max_retries=0,
        timeout=httpx2.Timeout(endpoint.timeout_seconds, connect=CONNECT_SECONDS),
        # A redirect would carry the text to an address that has no zone.
        http_client=httpx2.Client(follow_redirects=False, verify=_certificates()),
    )
    return client.with_options(default_headers=dict.fromkeys(client.platform_headers(), sdk.Omit()))


_building = threading.Lock()
_certificates = cache(httpx2.create_ssl_context)  # megabytes, so loaded once


def _break_off(response: httpx2.Response) -> None:
    """Wake the thread that is blocked reading this response. Closing it would not."""
    if not response.is_closed:
        with suppress(OSError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def token_count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**40 else None
