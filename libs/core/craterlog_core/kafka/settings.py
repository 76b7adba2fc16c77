"""How to reach Kafka securely, from CRATERLOG_KAFKA_* variables."""

import ssl
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from craterlog_core.errors import UsageError
from craterlog_core.settings import secret

MIN_MESSAGE_BYTES = 1_000_000


class KafkaSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CRATERLOG_KAFKA_", env_ignore_empty=True)

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = Field(
        default=None,
        description="Unless set: `SASL_SSL` given a user name, `SSL` given a CA or certificate"
        " file, and otherwise `PLAINTEXT`.",
    )
    ca_file: Path | None = Field(
        default=None, description="PEM certificates to trust, in place of the system's."
    )
    cert_file: Path | None = Field(default=None, description="A PEM client certificate.")
    key_file: Path | None = Field(
        default=None, description="Its unencrypted key, unless that is in the same file."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        default="SCRAM-SHA-512", description="How the password is checked."
    )
    username: str | None = Field(default=None, description="The SASL user.")
    password: SecretStr | None = Field(default=None, description="The SASL password.")
    password_file: Path | None = Field(default=None, description="A file that holds the password.")
    max_message_bytes: int = Field(
        default=8_000_000,
        ge=MIN_MESSAGE_BYTES,
        description="The largest record to write, and the `max.message.bytes` of new topics."
        " A larger build travels in parts.",
    )
    connect_timeout_s: float = Field(
        default=10, gt=0, description="How long one attempt to reach the cluster may take."
    )
    session_timeout_s: float = Field(
        default=20,
        ge=1,
        description="How long a dead replica keeps its partitions. Brokers refuse less than 6"
        " unless told otherwise.",
    )

    def security(self) -> dict[str, Any]:
        """Options for any of kafka-python's clients. Files are read anew on each call."""
        protocol = self.security_protocol or self._implied_protocol()
        options: dict[str, Any] = {"security_protocol": protocol}
        if protocol.endswith("SSL"):
            options["ssl_context"] = self._tls_context()
        if protocol.startswith("SASL"):
            password = secret(self.password, self.password_file)
            if not self.username or not password:
                raise UsageError(
                    "SASL needs CRATERLOG_KAFKA_USERNAME, and CRATERLOG_KAFKA_PASSWORD"
                    " or CRATERLOG_KAFKA_PASSWORD_FILE"
                )
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.username
            options["sasl_plain_password"] = password
        return options

    def _implied_protocol(self) -> str:
        if self.username or self.password or self.password_file:
            return "SASL_SSL"
        return "SSL" if self.ca_file or self.cert_file else "PLAINTEXT"

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise UsageError(f"CRATERLOG_KAFKA_CA_FILE {self.ca_file}: {error.strerror}") from None
        if self.cert_file:
            try:
                # Given no password, OpenSSL would ask the terminal for an encrypted key's.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
            except OSError as error:
                raise UsageError(
                    f"CRATERLOG_KAFKA_CERT_FILE {self.cert_file}, or its key: {error.strerror}"
                ) from None
        return context
