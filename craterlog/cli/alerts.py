"""`craterlog alerts`, and the alert service's part of `craterlog run`."""

import os
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperGroup

from craterlog.cli.options import DEFAULT_PREFIX, DEFAULT_STORE, AsJson, Prefix, StoreLocation
from craterlog.cli.output import complain, print_json, say
from craterlog_core.errors import UsageError
from craterlog_core.records import now
from craterlog_store.opening import open_store

if TYPE_CHECKING:
    from craterlog_alert.config import Config
    from craterlog_core.supervisor import Service

T = TypeVar("T")

Webhooks = Annotated[
    list[str] | None,
    typer.Option(
        "--webhook",
        envvar="CRATERLOG_WEBHOOK",
        metavar="URL",
        help="Send alerts here. May be repeated. CRATERLOG_WEBHOOK_SECRET signs them.",
    ),
]
WebhookFormat = Annotated[
    str | None,
    typer.Option(
        "--webhook-format",
        envvar="CRATERLOG_WEBHOOK_FORMAT",
        metavar="FORMAT",
        help="json, slack or alertmanager. By default the URL decides.",
    ),
]
AlertRules = Annotated[
    Path | None,
    typer.Option(
        "--alert-rules",
        envvar="CRATERLOG_ALERT_RULES",
        help="A TOML file of alert rules and receivers, added to the built-in rules.",
    ),
]
DashboardsUrl = Annotated[
    str | None,
    typer.Option(
        "--dashboards-url",
        envvar="CRATERLOG_DASHBOARDS_URL",
        metavar="URL",
        help="Where people reach OpenSearch Dashboards, for links in alerts.",
    ),
]


class _ListByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] != "--help"):
            args = ["list", *args]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_ListByDefault,
    add_completion=False,
    help="See incidents and deliveries, test receivers, set silences, and try or export rules.",
)


def alert_service(
    store: str,
    prefix: str,
    *,
    webhooks: list[str] | None = None,
    webhook_format: str | None = None,
    alert_rules: Path | None = None,
    web_url: str | None = None,
    dashboards_url: str | None = None,
) -> "Service":
    """Checks the configuration at once. The service opens the store when it runs."""
    from craterlog_alert import service
    from craterlog_alert.links import Links
    from craterlog_alert.settings import AlertSettings
    from craterlog_core.settings import load
    from craterlog_core.urls import base_url

    config = _config(alert_rules, webhooks, webhook_format)
    links = Links(
        base_url("--web-url", web_url),
        base_url("--dashboards-url", dashboards_url),
        prefix,
        load(AlertSettings).dashboards_tenant,
    )
    return partial(service.run, partial(open_store, store, prefix, create=True), config, links)


def _config(path: Path | None, webhooks: list[str] | None, format: str | None) -> "Config":
    from craterlog_alert.config import load_config, webhook_receivers
    from craterlog_alert.settings import AlertSettings
    from craterlog_core.settings import load, secret

    settings = load(AlertSettings)
    signing = secret(settings.webhook_secret, settings.webhook_secret_file)
    return load_config(path, os.environ, webhook_receivers(webhooks or (), format, signing))


@app.command("list")
def list_incidents(
    limit: Annotated[
        int, typer.Option(min=0, help="How many resolved incidents to show after the open ones.")
    ] = 20,
    store: StoreLocation = DEFAULT_STORE,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """List incidents, their deliveries and the silences. This is the default command."""
    from craterlog.cli import alerts_view
    from craterlog_alert.state import AlertState
    from craterlog_alert.status import alert_status

    with open_store(store, prefix) as opened:
        state = AlertState(opened.documents)
        incidents, deliveries = state.incidents(), state.deliveries()
        silences, status = state.active_silences(now()), alert_status(opened.documents)
    waiting = {d.message.incident.id for d in deliveries if d.state == "pending"}
    last = sum(not incident.resolved_at for incident in incidents) + limit
    incidents = [i for n, i in enumerate(incidents) if n < last or i.id in waiting]
    if as_json:
        for incident in incidents:
            print_json(alerts_view.incident_with_deliveries(incident, deliveries))
    else:
        alerts_view.print_overview(incidents, deliveries, silences, status)


@app.command("test")
def send_test_message(
    receivers: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECEIVER]...", help="By default, every receiver."),
    ] = None,
    webhooks: Webhooks = None,
    webhook_format: WebhookFormat = None,
    alert_rules: AlertRules = None,
) -> None:
    """Send a test message, and say what each receiver answered."""
    from craterlog_alert.manual import send_test

    known = {r.name: r for r in _config(alert_rules, webhooks, webhook_format).receivers}
    if not known:
        raise UsageError("there is no receiver; give --webhook URL or --alert-rules FILE")
    failed = False
    for receiver in _chosen(receivers, known, "receiver"):
        if error := send_test(receiver, now()).error:
            complain(f"{receiver.name}: {error}")
            failed = True
        else:
            print(f"{receiver.name}: delivered as {receiver.format}")
    raise typer.Exit(int(failed))


@app.command()
def silence(
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Such as 90m, 2h or 3d.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="An ISO 8601 time. Without an offset it is UTC."),
    ] = None,
    rule: Annotated[str | None, typer.Option(help="Only the incidents of this rule.")] = None,
    value: Annotated[
        str | None, typer.Option(help="Only the incidents of this host, group or other value.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="A note for the others.")] = None,
    store: StoreLocation = DEFAULT_STORE,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Hold back firing messages and reminders until a set time, and print the silence's id."""
    from craterlog_alert.manual import add_silence
    from craterlog_alert.state import LATEST, AlertState

    if length is not None and until is None:
        end = now() + _duration("--for", length)
    elif until is not None and length is None:
        end = _time("--until", until)
    else:
        raise UsageError("a silence needs one end: --for DURATION or --until TIME")
    with open_store(store, prefix) as opened:
        state = AlertState(opened.documents)
        added = add_silence(state, end, now(), rule=rule, value=value, reason=reason)
        heartbeat = state.heartbeat.get(LATEST)
    if rule and heartbeat and rule not in heartbeat.rules:
        complain(f"the alert service has no rule {rule}; it has {', '.join(heartbeat.rules)}")
    if as_json:
        print_json(added)
    else:
        say(f"Silenced until {end:%Y-%m-%d %H:%M:%S} UTC.")
        print(added.id)


@app.command()
def unsilence(
    silence_id: Annotated[str, typer.Argument(metavar="ID", help="As `alerts list` shows it.")],
    store: StoreLocation = DEFAULT_STORE,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """End a silence early."""
    from craterlog_alert.manual import end_silence
    from craterlog_alert.state import AlertState

    with open_store(store, prefix) as opened:
        end_silence(AlertState(opened.documents), silence_id)


@app.command("try")
def try_rules(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RULE]...", help="By default, every rule.")
    ] = None,
    last: Annotated[
        str, typer.Option(metavar="DURATION", help="How far to go back from the latest build.")
    ] = "24h",
    imported: Annotated[
        bool, typer.Option("--imported", help="Count imported builds too, as if they were live.")
    ] = False,
    alert_rules: AlertRules = None,
    store: StoreLocation = DEFAULT_STORE,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Show what rules would have fired on the stored builds. Nothing is sent or written."""
    from craterlog.cli import alerts_view
    from craterlog_alert.config import load_rules
    from craterlog_alert.formats import incident_json
    from craterlog_alert.replay import replay

    rules = _chosen(names, {rule.name: rule for rule in load_rules(alert_rules)}, "rule")
    if not rules:
        raise UsageError(f"{alert_rules}: there is no rule to try")
    length = _duration("--last", last)
    with open_store(store, prefix) as opened:
        result = replay(opened, rules, length, now(), imported=imported)
    if result is None:
        say("The store holds no builds." if imported else "No live builds. Try --imported.")
    elif as_json:
        for incident in result.incidents:
            print_json(incident_json(incident))
    else:
        alerts_view.print_replay(result)


@app.command("rules")
def list_rules(alert_rules: AlertRules = None) -> None:
    """Check the rules of a file, and list those in force."""
    from craterlog.cli import alerts_view
    from craterlog_alert.config import load_rules

    alerts_view.print_rules(load_rules(alert_rules))


@app.command("export")
def export_monitors(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RULE]...", help="By default, every count and share rule."),
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="ID", help="The notification channel that they send to.")
    ] = None,
    alert_rules: AlertRules = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Print rules as monitors for OpenSearch's Alerting plugin, one JSON object a line."""
    from craterlog_alert.config import load_rules
    from craterlog_alert.monitors import KINDS, monitor_of, obstacle

    failed = False
    for rule in _chosen(names, {rule.name: rule for rule in load_rules(alert_rules)}, "rule"):
        if reason := obstacle(rule):
            complain(f"{rule.name} is left out: {reason}")
            failed |= bool(names) or rule.kind in KINDS
        else:
            print_json(monitor_of(rule, prefix, channel))
    raise typer.Exit(int(failed))


def _chosen(names: list[str] | None, known: dict[str, T], noun: str) -> list[T]:
    for name in names or ():
        if name not in known:
            shown = "by a URL" if "://" in name else name  # a URL is a secret
            raise UsageError(f"no {noun} is named {shown}; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names or known)]


def _duration(option: str, text: str) -> timedelta:
    from craterlog_alert.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def _time(option: str, text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{option}: {text!r} is no time such as 2026-03-01T18:00") from None
