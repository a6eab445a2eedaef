"""The HTTP side that both SDKs share: a client for each provider, and a reply as a series of JSON values."""

import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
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

_building = threading.Lock()


class Wire:
    def __init__(self, sdk: ModuleType, endpoint: Endpoint, base_url: str) -> None:
        self._sdk = sdk
        self._endpoint = endpoint
        with _building:
            self._client = _client(sdk, base_url, endpoint.encrypted_key, endpoint.timeout_seconds)

    @contextmanager
    def post(self, path: str, body: dict[str, Any], watcher: Watcher) -> Iterator[Iterator[dict[str, Any]]]:
        """The events of a streamed reply, or the one value of a plain reply.

        The SDKs' typed streams reject what real servers send, and cost several times the CPU.
        """
        with self._translating_errors():
            response = self._client.post(path, body=body, cast_to=httpx2.Response, stream=True)
            with closing(response):
                watcher.on_loss(lambda: _break_off(response))
                try:
                    yield self._values(response)
                finally:
                    watcher.on_loss(None)

    def get(self, path: str, **params: object) -> Any:
        with self._translating_errors():
            options = {"params": params, "timeout": LISTING_SECONDS}
            return self._client.get(path, cast_to=httpx2.Response, options=options).json()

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
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            raise failures.from_status(self._endpoint, error.response) from None
        except self._sdk.APIConnectionError as error:
            raise failures.from_transport(self._endpoint, error.__cause__) from None
        except httpx2.RequestError as error:
            raise failures.from_transport(self._endpoint, error) from None
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise failures.unreadable(self._endpoint) from None


@lru_cache(maxsize=64)
def _client(sdk: ModuleType, base_url: str, encrypted_key: str | None, timeout: int) -> Any:
    # The SDKs add keys and headers from the environment, whatever address they are pointed at.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        del os.environ[name]
    try:
        address = httpx2.URL(base_url)
    except httpx2.InvalidURL:
        raise SendFailed(
            f"{base_url} is not a valid address. Correct it on the provider's page.", reached=False
        ) from None
    return sdk.Client(
        api_key=vault.decrypt(encrypted_key) if encrypted_key else "none",
        base_url=address.copy_with(query=None),
        default_query=dict(address.params),
        max_retries=0,
        timeout=httpx2.Timeout(timeout, connect=CONNECT_SECONDS),
        # A redirect would carry the text to an address that has no zone.
        http_client=sdk.DefaultHttpxClient(follow_redirects=False),
    )


def _break_off(response: httpx2.Response) -> None:
    """Wake the thread that is blocked reading this response. Closing it would not."""
    if not response.is_closed:
        with suppress(OSError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def token_count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**40 else None
