"""Where a message sends its reader: the web pages, Dashboards, or both."""

from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from craterlog_alert.masking import clean
from craterlog_alert.measure import LIVE, Finding
from craterlog_core.records import Build
from craterlog_dashboards import DEFAULT_TENANT
from craterlog_dashboards.links import discover_url
from craterlog_store.conditions import all_of, where
from craterlog_store.opening import DEFAULT_PREFIX

MAX_URL_CHARS = 2000


class Links(Struct, frozen=True):
    web_url: str | None = None
    dashboards_url: str | None = None
    prefix: str = DEFAULT_PREFIX
    tenant: str = DEFAULT_TENANT

    def of(self, finding: Finding, example: Build | None) -> dict[str, str]:
        """By name: `page`, `build` and `dashboards`, as far as their addresses are known."""
        rule = finding.rule
        value = None if finding.together else finding.tallies[0].value
        # A value that would be masked or cut in the text must not leave inside a link either.
        subject = {rule.per: value} if rule.per and value and clean(str(value)) == value else {}
        links = {}
        if rule.run and rule.run[0] and clean(rule.run[0]) == rule.run[0]:
            subject["experiment"] = rule.run[0]
        if self.web_url:
            links["page"] = self.web_url + _page(finding, subject)
            if example:
                links["build"] = f"{self.web_url}/builds/{quote(example.id, safe='')}"
        if self.dashboards_url:
            length = rule.lookback if rule.kind == "silence" else rule.window
            population = replace(rule, run=()).population
            times = [finding.moment]
            if example and example.finished_at:  # Discover goes by the agent's clock, right or not
                times.append(example.finished_at)
            links["dashboards"] = discover_url(
                self.dashboards_url,
                all_of(LIVE, rule.query, population, where(**subject)),
                min(times) - length,
                max(times) + rule.window,
                prefix=self.prefix,
                tenant=self.tenant,
                crates=rule.unit == "crates",
            )
        return {name: url for name, url in links.items() if len(url) <= MAX_URL_CHARS}


def _page(finding: Finding, subject: dict[str, str]) -> str:
    rule = finding.rule
    run = subject.get("experiment") if rule.unit == "crates" else None
    in_run = f"?experiment={quote(run, safe='')}" if run else ""
    if "fingerprint" in subject:
        return f"/groups/{quote(subject['fingerprint'], safe='')}{in_run}"
    if rule.unit == "crates":
        return f"/experiments/{in_run}" if run else "/"
    if rule.kind == "silence" or (rule.per == "host" and finding.together):
        return "/fleet"
    terms = ["live:true", f"({rule.query_text})"]
    for field, value in subject.items():
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        terms.append(f'{field}:"{escaped}"')
    return f"/search?q={quote(' '.join(terms), safe='')}"
