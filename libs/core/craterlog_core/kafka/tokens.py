"""Bearer tokens for SASL's OAUTHBEARER: from a file, an identity provider, or AWS."""

import ssl
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from craterlog_core.aws import aws_errors, find_credentials
from craterlog_core.errors import UnavailableError


class Token(NamedTuple):
    value: str
    lifetime_s: float
    """0 if it is to be asked for each time."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Keeps a token for half its life. Clients ask on their own threads, at each sign-in."""

    def __init__(self, fetch: Callable[[], Token], extensions: dict[str, str]) -> None:
        self._fetch = fetch
        self._extensions = extensions
        self._lock = threading.Lock()
        self._value = ""
        self._renew_at = 0.0

    def token(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                self._value, lifetime_s = self._fetch()
                self._renew_at = now + lifetime_s / 2
            return self._value

    def extensions(self) -> dict[str, str]:
        return self._extensions


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 0


def from_provider(
    url: str, client: tuple[str, str], scope: str | None, tls: ssl.SSLContext, timeout_s: float
) -> Token:
    """OAuth's client credentials grant, given the client's id and secret."""
    import httpx

    name = "the identity provider at CRATERLOG_KAFKA_TOKEN_URL"
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    try:
        reply = httpx.post(url, data=form, auth=client, verify=tls, timeout=timeout_s)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(f"{name} cannot be reached: {error}") from None
    if not reply.is_success:
        advice = ": check the client's id, secret and scope" if reply.is_client_error else ""
        raise UnavailableError(f"{name} answered {reply.status_code}{advice}")
    try:
        grant = msgspec.json.decode(reply.content, type=_Grant, strict=False)
    except msgspec.DecodeError:
        raise UnavailableError(f"{name} answered with no access token") from None
    return Token(grant.access_token, grant.expires_in)


def from_aws(region: str) -> Token:
    """What MSK takes for IAM. Making one asks no server, beyond finding the credentials."""
    with aws_errors():
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
        from botocore.credentials import CredentialProvider

        class Found(CredentialProvider):  # type: ignore[misc]
            """The signer's own search ends in an AttributeError when it finds nothing."""

            load = staticmethod(find_credentials)

        value, _ = signer.generate_auth_token_from_credentials_provider(region, Found())
    # It says that it lasts 15 minutes, but the credentials that signed it may expire sooner.
    return Token(value, 120)
