"""A real broker that speaks only TLS to clients: SASL on one port, certificates on another."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.settings import KafkaSettings
from craterlog_core.kafka.topics import missing_topics
from scripts.servers.cache import require
from scripts.servers.kafka import KafkaBroker
from scripts.servers.process import HOST, free_port
from tests.support.cli import craterlog
from tests.support.logs import DISK_FULL, crater_log
from tests.support.pipeline import SERVICES, Pipeline
from tests.support.servers import skip_if_unavailable

pytestmark = pytest.mark.servers

PASSWORD = "correct-horse-battery"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


def self_signed(folder, name):
    """Returns the certificate's file. Its key is beside it."""
    command = [require("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with skip_if_unavailable():
        folder = tmp_path_factory.mktemp("certificates")
        server, client = self_signed(folder, "server"), self_signed(folder, "client")
        keystore = folder / "server.pem"
        keystore.write_text(server.with_suffix(".key").read_text() + server.read_text())
        broker = KafkaBroker()
        broker.ca_file, broker.client_file = server, client
        broker.sasl, broker.tls = f"{HOST}:{free_port()}", f"{HOST}:{free_port()}"
        broker.properties["listeners"] += f",SASL_SSL://{broker.sasl},SSL://{broker.tls}"
        broker.properties |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(keystore),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(client),
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{PLAIN} required user_crater="{PASSWORD}";',
        }
        for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
            name = f"listener.name.sasl_ssl.{mechanism.lower()}.sasl.jaas.config"
            broker.properties[name] = f"{SCRAM} required;"
            broker.format_options += [
                "--add-scram",
                f"{mechanism}=[name=crater,password={PASSWORD}]",
            ]
        with broker:
            yield broker


def sign_in(broker, **changes):
    values = {"ca_file": broker.ca_file, "username": "crater", "password": PASSWORD} | changes
    return {f"CRATERLOG_KAFKA_{name.upper()}": str(value) for name, value in values.items()}


def test_a_build_goes_through_sasl_over_tls_and_the_password_reaches_no_log(broker, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    variables = sign_in(broker, password="", password_file=tmp_path / "password")
    log = crater_log(output=DISK_FULL * 2000)
    with Pipeline(
        broker.sasl,
        tmp_path / "store.db",
        "secure",
        tmp_path,
        CRATERLOG_LOG_LEVEL="debug",
        **variables,
    ) as pipeline:
        replica = pipeline.start(*SERVICES)
        pipeline.command("ship", "-", stdin=log)
        (found,) = pipeline.wait_for_builds(1)
        assert (found.build.cause, found.log) == ("no-space", log)
        assert replica.stop() == 0
    assert PASSWORD not in replica.log_file.read_text()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_each_mechanism_signs_in(broker, mechanism):
    settings = KafkaSettings(
        ca_file=broker.ca_file, username="crater", password=PASSWORD, sasl_mechanism=mechanism
    )
    assert missing_topics(Cluster(broker.sasl, "none", settings), ["absent"]) == ["absent"]


def test_a_client_certificate_signs_in(broker):
    settings = KafkaSettings(
        ca_file=broker.ca_file,
        cert_file=broker.client_file,
        key_file=broker.client_file.with_suffix(".key"),
    )
    assert missing_topics(Cluster(broker.tls, "none", settings), ["absent"]) == ["absent"]


def test_a_wrong_password_and_an_unverified_broker_each_get_one_line(broker):
    by_name = broker.sasl.replace(HOST, "localhost")
    cases = {
        "did not let us sign in: check the user name": (broker.sasl, {"password": "wrong-horse"}),
        "self-signed certificate": (broker.sasl, {"ca_file": ""}),
        "Hostname mismatch": (by_name, {}),
    }

    def complaint(case):
        address, changes = case
        return craterlog(
            "dead-letters", "--kafka", address, env=sign_in(broker, **changes), code=1
        ).err

    # Each goes on trying until its time is up, so they run side by side.
    with ThreadPoolExecutor() as pool:
        complaints = list(pool.map(complaint, cases.values()))
    for reason, text in zip(cases, complaints, strict=True):
        (line,) = text.splitlines()
        assert reason in line
        assert "horse" not in line
