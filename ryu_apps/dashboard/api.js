// The operator's API. The session travels as a header, never as a cookie.

const SESSION = "flids-session";
const ANSWER_MS = 8000;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function call(method, path, body, { secret = localStorage.getItem(SESSION), timeout = ANSWER_MS } = {}) {
  const reply = await fetch(`api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  });
  const content = await reply.json();
  if (!reply.ok) throw new Refusal(content.error, reply.status);
  return content;
}

export function get(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return call("GET", `${path}?${new URLSearchParams(given)}`, undefined, options);
}

/** Trades the code in the address for a session, and keeps it out of the browser's history. */
export async function useLink() {
  const code = location.hash.slice(1);
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  localStorage.setItem(SESSION, (await call("POST", "sessions", undefined, { secret: code })).token);
}

export const hasSession = () => localStorage.getItem(SESSION) !== null;
export const forgetSession = () => localStorage.removeItem(SESSION);
