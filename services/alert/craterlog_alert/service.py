"""The running service: one loop for the rules, and one for each receiver."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import structlog

from craterlog_alert import metrics
from craterlog_alert.config import Config
from craterlog_alert.copies import Copier
from craterlog_alert.links import Links
from craterlog_alert.records import Message
from craterlog_alert.rules import Rule
from craterlog_alert.sender import Sender, drop_expired
from craterlog_alert.state import AlertState
from craterlog_alert.watcher import Watcher
from craterlog_core.errors import CraterlogError, UnavailableError
from craterlog_core.health import Pulse
from craterlog_core.records import now
from craterlog_store.interface import Store
from craterlog_store.opensearch.incidents import IncidentIndex
from craterlog_store.opensearch.store import OpenSearchStore

CHECK_EVERY_S = 2
POLL_OUTBOX_EVERY_S = 2
EXPIRE_EVERY_S = 600

log = structlog.get_logger()


def run(
    open_store: Callable[[], Store],
    config: Config,
    links: Links,
    stop: threading.Event,
    pulse: Pulse,
) -> None:
    """Runs until `stop` is set, waiting out outages of the store."""
    if not config.receivers:
        log.warning("no receiver is configured, so incidents are only recorded")
    for receiver in config.receivers:
        if receiver.format == "json" and not receiver.keys:
            log.warning("requests are not signed, for want of a secret", receiver=receiver.name)
    while not stop.is_set():
        try:
            store = open_store()
        except UnavailableError as error:
            pulse.waiting(str(error))
            stop.wait(CHECK_EVERY_S)
        else:
            with store:
                _serve(store, config, links, stop, pulse)


def _serve(store: Store, config: Config, links: Links, stop: threading.Event, pulse: Pulse) -> None:
    state = AlertState(store.documents)
    watcher = Watcher(
        store,
        state,
        config,
        now,
        links=links,
        on_message=_log_message,
        on_rule_error=_log_rule_error,
    )
    copier = _copier(store, state)
    bells = {receiver: threading.Event() for receiver in config.receivers}
    with ThreadPoolExecutor(len(bells) or 1, "alert-sender") as threads:
        senders = [
            threads.submit(_deliver, Sender(state, receiver, now), bell, stop)
            for receiver, bell in bells.items()
        ]
        expire_at = monotonic()
        try:
            while not stop.is_set() and not any(sender.done() for sender in senders):
                try:
                    with metrics.ROUND_SECONDS.time():
                        watcher.round()
                    if monotonic() >= expire_at:
                        drop_expired(state, now())
                        expire_at = monotonic() + EXPIRE_EVERY_S
                    pulse.ready()
                except UnavailableError as error:
                    pulse.waiting(str(error))
                for bell in bells.values():
                    bell.set()
                if copier:
                    copier.step(now())
                stop.wait(CHECK_EVERY_S)
        finally:
            stop.set()
            for bell in bells.values():
                bell.set()
    for sender in senders:
        sender.result()  # a sender's crash ends the service, where it cannot go unnoticed


def _copier(store: Store, state: AlertState) -> Copier | None:
    if not isinstance(store, OpenSearchStore):
        return None
    return Copier(state, IncidentIndex(store.client, store.names))


def _deliver(sender: Sender, bell: threading.Event, stop: threading.Event) -> None:
    while not stop.is_set():
        bell.clear()
        try:
            if sender.step():
                continue
        except UnavailableError:
            pass  # the rules' loop reports the outage
        if not stop.is_set():
            bell.wait(POLL_OUTBOX_EVERY_S)


def _log_message(message: Message) -> None:
    incident = message.incident
    log.info(message.type, incident=incident.id, rule=incident.rule, value=incident.value)


def _log_rule_error(rule: Rule, error: CraterlogError) -> None:
    metrics.RULE_ERRORS.labels(rule.name).inc()
    log.error("rule failed", rule=rule.name, reason=str(error))
