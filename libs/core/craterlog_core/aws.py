"""Credentials for Amazon's managed services, found by Amazon's own libraries."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from craterlog_core.errors import UnavailableError, UsageError


@contextmanager
def aws_errors() -> Iterator[None]:
    """Turns the libraries' errors, and their absence, into ours."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise UnavailableError(f"AWS gave no credentials: {error}") from None
    except ImportError:
        raise UsageError("signing in to AWS needs the extra `aws`: pip install '.[aws]'") from None


def find_credentials() -> Any:
    """From wherever the AWS command would take them. Those that expire renew themselves."""
    with aws_errors():
        from botocore.session import Session

        if credentials := Session().get_credentials():
            return credentials
    raise UnavailableError(
        "AWS gave no credentials: set AWS_ACCESS_KEY_ID or AWS_PROFILE, or give this machine a role"
    )
