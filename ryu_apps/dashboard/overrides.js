// The review, and what operators have set: exemptions, verdicts, the allowlist and modes.

import { badge, button, empty, h } from "./dom.js";
import { pagedTable, rowButton, wholeTable } from "./lists.js";
import { count, outcome, plural, scope, span, title, traffic, when } from "./words.js";

export function review({ review: found }, view) {
  if (!found) return empty("The controller is working out the review.");
  const isOpen = (group) => group.state === "open";
  const state = (group) => (isOpen(group) ? badge(`Would ${group.action}`, "warn")
    : group.state === "confirmed" ? badge("Confirmed", "good") : outcome(group));
  const answer = (group, label, action, subject) => button(label, action, subject,
    { "aria-label": `${label} group ${group.id}`, "aria-disabled": isOpen(group) ? null : true });
  const columns = [
    ["Host and service", (group) => scope(group.scope), "traffic"],
    ["Latest evidence", (group) => h("div.evidence", null, group.evidence), "wide"],
    ["Attacks", (group) => count(group.attacks), "number"],
    ["Last", (group) => when(group.last), "time"],
    ["State", state],
    ["Answer", (group) => h("div.choice", null,
      answer(group, "Exempt", "addExemption", { ...group.scope, note: "From the review" }),
      answer(group, "Confirm", "confirmGroup", group.alert_ids)), "end"],
  ];
  return [
    h("p.quiet", null, `What enforcing would have done from ${when(found.since)} to ${when(found.until)}: `,
      `${plural(found.all_groups, "group")}, ${count(found.open_groups)} open.`),
    wholeTable("review", found.groups, view, { columns, key: (group) => group.id, nothing: "No alert was only observed." }),
  ];
}

export function exemptions({ exemptions: all, status }, view) {
  const columns = [
    ["Traffic", scope, "traffic"],
    ["Note", (one) => h("div.evidence", null, one.note)],
    ["Time left", (one) => (one.expires ? span(one.expires - status.time) : "no end")],
    ["Action", (one) => rowButton(one, "Remove", "removeExemption", one.id, `exemption ${one.id}`), "end"],
  ];
  return wholeTable("exemptions", all, view, { columns, key: (one) => one.id, nothing: "No exemptions." });
}

export function verdicts({ verdicts: all }, view) {
  const windows = (verdict) => Object.values(verdict.windows).reduce((sum, one) => sum + one, 0);
  const columns = [
    ["Traffic", (verdict) => traffic(verdict.match), "traffic"],
    ["Verdict", (verdict) => badge(verdict.attack ? "Attack" : "Benign", verdict.attack ? "bad" : "good")],
    ["Given", (verdict) => when(verdict.given), "time"],
    ["Windows", (verdict) => count(windows(verdict)), "number"],
    ["Action", (one) => rowButton(one, "Withdraw", "withdraw", one.id, `verdict ${one.id}`), "end"],
  ];
  return wholeTable("verdicts", all, view, { columns, key: (one) => one.id, nothing: "No verdict stands." });
}

export function allowlist({ allowlist: all }, view) {
  const columns = [
    ["Network", (entry) => h("span.address", null, entry.network), "traffic"],
    ["Action", (entry) => (entry.in_settings ? h("span.quiet", null, "in the settings")
      : rowButton(entry, "Remove", "disallow", entry.network, entry.network)), "end"],
  ];
  const nothing = "No address is exempt from blocks.";
  return wholeTable("allowlist", all, view, { columns, key: (entry) => entry.network, nothing });
}

export function kinds({ status }) {
  const row = (isObserved) => (kind) => h("li", { "data-key": kind },
    h("span", null, `${title(kind)} is ${isObserved ? "only observed" : "enforced"}.`),
    button(isObserved ? "Enforce" : "Observe", "observe", { kind, observe_only: !isObserved },
      { "aria-label": `${isObserved ? "Enforce" : "Observe"} ${title(kind)}` }));
  const apart = status.observe_only ? status.enforced_kinds : status.observed_kinds;
  return apart.length ? h("ul.list", null, apart.map(row(!status.observe_only)))
    : h("p.empty", null, "Every kind of attack follows the site's mode.");
}

export function actions({ actions: found }, view) {
  const columns = [
    ["Time", (action) => when(action.time), "time"],
    ["Action", (action) => h("div.evidence", null, h("b", null, title(action.kind)), " ", action.detail), "wide"],
    ["By", (action) => h("span.quiet", null, `${action.via}, from ${action.address}`)],
  ];
  return pagedTable("actions", found, view, { columns, key: (action) => action.time, nothing: "No actions." });
}
