// Asks the API for the state of the site every second, and draws it.

import * as actions from "./actions.js";
import { Refusal, forgetSession, get, hasSession, useLink } from "./api.js";
import { button, h, show } from "./dom.js";
import { keepingPlace, release } from "./holding.js";
import { PAGE } from "./lists.js";
import * as views from "./views.js";
import { plural, when } from "./words.js";

const REFRESH_MS = 1000;
const NOTICE_MS = 10_000;
/** These are slow to make or slow to change, so they are fetched this often, and after an action. */
const SLOW_MS = { review: 60_000, trends: 5000 };
const PATIENCE_MS = 100;
const TURNS_PAGES = new Set(["older", "newer", "search", "showEnded", "reviewDays"]);
const element = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resume) => setTimeout(resume, ms));

const view = {
  about: new URLSearchParams(location.search).get("about") ?? "",
  pages: Object.fromEntries([...document.querySelectorAll("[data-list]")].map((list) => [list.id, []])),
  round: null,
  reviewDays: 7,
  showsEnded: false,
  isPaused: false,
};
let asked = 0;
let drawn = { number: 0, site: null, at: 0 };
let freshUntil = {};
const underWay = new Set();
const slowAnswers = { review: null, trends: { traffic: [], rounds: [] } };
let noticeTimer;

/** Rows past the page tell whether older ones exist, and keep held rows up to date. An empty page gives way to a newer one. */
async function fetchPage(list, path, query) {
  const pages = view.pages[list];
  for (;;) {
    const before = pages.at(-1);
    const rows = await get(path, { ...query, limit: 3 * PAGE, before });
    if (rows.length || before == null) return rows;
    if (pages.at(-1) === before) pages.pop();
  }
}

/** The page waits only a moment. It shows the last answer until this one has come. */
async function fetchSlowly(path, query) {
  if (underWay.has(path) || performance.now() < freshUntil[path]) return;
  const known = freshUntil;
  underWay.add(path);
  const answered = get(path, query, { timeout: SLOW_MS.review }).then((answer) => {
    slowAnswers[path] = answer;
    known[path] = performance.now() + SLOW_MS[path];
  }).finally(() => underWay.delete(path));
  await Promise.race([answered, sleep(PATIENCE_MS)]);
}

async function fetchSite() {
  const status = get("status");
  const parts = {
    status,
    blocks: fetchPage("blocks", "blocks", { live: !view.showsEnded }),
    // A search that is refused must not stop the rest of the page.
    alerts: fetchPage("alerts", "present-alerts", { about: view.about }).catch((error) => {
      if (error.status !== 400) throw error;
      tell(error.message, "refused");
      return [];
    }),
    rounds: fetchPage("rounds", "rounds"),
    actions: fetchPage("actions", "actions"),
    review: status.then(({ time }) => fetchSlowly("review", { since: time - view.reviewDays * 86_400 })),
    trends: fetchSlowly("trends"),
    ...Object.fromEntries(["verdicts", "allowlist", "exemptions"].map((path) => [path, get(path)])),
  };
  const answers = await Promise.all(Object.values(parts));
  return Object.fromEntries(Object.keys(parts).map((name, at) => [name, answers[at]]));
}

async function refresh() {
  if (!hasSession()) return showSignIn();
  const number = ++asked;
  try {
    const site = await fetchSite();
    if (number < drawn.number || !hasSession()) return;
    drawn = { number, site, at: performance.now() };
    draw();
    element("sign-in-reason").textContent = "";
    showParts(true);
  } catch (error) {
    if (error.status !== 401) return showOffline(error);
    forgetSession();
    showSignIn("The session has ended.");
  }
}

function draw() {
  const { site, at } = drawn;
  view.age = (performance.now() - at) / 1000;
  view.time = site.status.time + view.age;
  keepingPlace(() => {
    for (const [id, drawer] of Object.entries(views)) show(element(id), drawer({ ...site, ...slowAnswers }, view));
  });
  const attacks = site.status.attacks.length;
  document.title = attacks ? `${plural(attacks, "attack")} · flids` : "flids";
}

function showParts(isSignedIn) {
  document.querySelector("main").hidden = element("controls").hidden = !isSignedIn;
  element("sign-in").hidden = isSignedIn;
  show(element("offline"));
}

function showSignIn(reason) {
  if (reason) element("sign-in-reason").textContent = reason;
  showParts(false);
}

function showOffline(error) {
  const cause = error instanceof Refusal ? error.message : "The controller does not answer.";
  const age = drawn.site ? ` What you see is from ${when(drawn.site.status.time)}.` : "";
  show(element("offline"), h("p.banner", null, `${cause}${age} Trying again.`));
}

function tell(words, tone, undo) {
  view.undo = undo;
  show(element("notice"), h("p", { class: tone }, words, undo && button("Undo", "undo")));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show(element("notice")), NOTICE_MS);
}

/** Returns whether it changed the site. A control ignores a second press until the first is done. */
async function perform(control, name, subject) {
  if (control.isBusy) return false;
  control.isBusy = true;
  try {
    const [words, undo] = [await actions[name](subject, view)].flat();
    if (TURNS_PAGES.has(name)) release();
    if (words || name === "reviewDays") freshUntil = {};
    if (words) tell(words, null, undo);
    return Boolean(words);
  } catch (error) {
    tell(error instanceof Refusal ? error.message : "The controller does not answer.", "refused");
    return false;
  } finally {
    await refresh();
    control.isBusy = false;
  }
}

async function signIn() {
  await useLink().catch((error) => hasSession() || showSignIn(error.message));
  await refresh();
}

document.addEventListener("click", ({ target, detail }) => {
  const control = target.closest("[data-action]:not([aria-disabled])");
  const isSecondClick = detail > 1 && !TURNS_PAGES.has(control?.dataset.action);
  if (control && !isSecondClick) perform(control, control.dataset.action, JSON.parse(control.dataset.subject));
});
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const fields = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
  if (await perform(form, form.id, Object.fromEntries(fields))) form.reset();
});
document.addEventListener("input", ({ target }) => {
  const isCleared = target.type === "search" && !target.value;
  if (isCleared || target.form?.hasAttribute("data-at-once")) target.form.requestSubmit();
});
window.addEventListener("hashchange", signIn);

for (const form of document.querySelectorAll("[data-traffic]")) form.prepend(element("trafficFields").content.cloneNode(true));
element("search").elements.about.value = view.about;
await signIn();
for (;;) {
  await sleep(REFRESH_MS);
  if (document.hidden) continue;
  if (view.isPaused) draw();
  else await refresh();
}
