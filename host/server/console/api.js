// Requests to the host that served the page. A token lasts as long as the tab.

const TOKEN = "wasmill-token";
const WAIT_MAX = 120_000;

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

/** @param {string} path @param {string} [body] JSON, which makes it a POST. */
export async function ask(path, body) {
  const headers = new Headers(body === undefined ? {} : { "content-type": "application/json" });
  if (hasToken()) headers.set("authorization", `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(`v1/${path}`, { method, headers, body, signal: AbortSignal.timeout(WAIT_MAX) }).catch(() => {
    throw new Refusal(0, "The host does not answer.");
  });
  if (response.ok) return response.text();
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.error ?? `The host answered ${response.status}.`);
}

/** @param {string} numeral */
const significant = (numeral) => numeral.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

/** Numbers beyond a double's reach keep their digits, for `JSON.stringify`.
 * @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
function exactly(_, value, context) {
  if (typeof value !== "number" || !context?.source || !JSON.rawJSON) return value;
  const isRounded = Math.abs(value) > Number.MAX_SAFE_INTEGER || significant(context.source) !== significant(String(value));
  return isRounded ? JSON.rawJSON(context.source) : value;
}

/** @template T @param {string} path @returns {Promise<T>} */
export async function get(path) {
  return JSON.parse(await ask(path), exactly);
}

/** @template T @param {string} path @param {object} body @returns {Promise<T>} */
export async function post(path, body = {}) {
  return JSON.parse(await ask(path, JSON.stringify(body)));
}

/** @param {string} text @returns {unknown} */
export const parse = (text) => JSON.parse(text, exactly);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
