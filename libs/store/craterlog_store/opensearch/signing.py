"""SigV4, for Amazon OpenSearch Service."""

from collections.abc import Callable

from opensearchpy import Urllib3AWSV4SignerAuth

from craterlog_core.aws import aws_errors, find_credentials


def aws_signer(region: str) -> Callable[[str, str, bytes | None], dict[str, str]]:
    """Gives the headers for a method, a URL and a body."""
    signer = Urllib3AWSV4SignerAuth(find_credentials(), region, "es")

    def sign(method: str, url: str, body: bytes | None) -> dict[str, str]:
        with aws_errors():
            return signer(method, url, body)

    return sign
