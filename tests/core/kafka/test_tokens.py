from base64 import urlsafe_b64decode
from urllib.parse import parse_qsl, urlsplit

import pytest

from craterlog_core.errors import UsageError
from craterlog_core.kafka import tokens
from craterlog_core.kafka.settings import KafkaSettings
from tests.support.aws import REGION, signature


def test_a_token_is_kept_for_half_its_life(monkeypatch):
    issued = (tokens.Token(f"token-{number}", 100) for number in range(9))
    provider = tokens.Tokens(lambda: next(issued), {})

    def token_at(moment):
        monkeypatch.setattr(tokens.time, "time", lambda: moment)
        return provider.token()

    assert [token_at(moment) for moment in (0, 49, 50)] == ["token-0", "token-0", "token-1"]


def test_a_token_in_a_file_is_read_at_each_sign_in(tmp_path):
    (file := tmp_path / "token").write_text("first\n")
    settings = KafkaSettings(
        sasl_mechanism="OAUTHBEARER", password_file=file, token_extensions="cluster=a-1,pool=b=2"
    )
    provider = settings.security()["sasl_oauth_token_provider"]
    file.write_text("second\n")
    assert (provider.token(), provider.extensions()) == (
        "second",
        {"cluster": "a-1", "pool": "b=2"},
    )


def test_msk_gets_a_signed_request_to_connect_as_its_token_over_tls(aws):
    options = KafkaSettings(sasl_mechanism="AWS_MSK_IAM", aws_region=REGION).security()
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    url = urlsplit(urlsafe_b64decode(options["sasl_oauth_token_provider"].token() + "==").decode())
    query = dict(parse_qsl(url.query))
    claimed, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    assert query["Action"] == "kafka-cluster:Connect"
    time, headers = query["X-Amz-Date"], {"host": url.netloc}
    assert claimed == signature("kafka-cluster", time, "GET", "/", query.items(), headers)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sasl_mechanism": "AWS_MSK_IAM"}, "needs CRATERLOG_KAFKA_AWS_REGION"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs CRATERLOG_KAFKA_TOKEN_URL, or a token in"),
        ({"sasl_mechanism": "OAUTHBEARER", "token_url": "http://id.example"}, "must start with https"),
        ({"sasl_mechanism": "OAUTHBEARER", "token_url": "https://id.example"}, "needs CRATERLOG_KAFKA_USERNAME"),
        ({"token_url": "https://id.example"}, "needs CRATERLOG_KAFKA_SASL_MECHANISM=OAUTHBEARER"),
    ],
)  # fmt: skip
def test_what_a_token_lacks_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        KafkaSettings(**settings).security()
