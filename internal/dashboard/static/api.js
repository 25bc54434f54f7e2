// Calls the HTTP API with the token that the browser keeps for this server.

const key = "sbx-token";

// The token stays out of cookies, which would go to every port of the host and ride on other sites' requests.
export const token = {
  get: () => localStorage.getItem(key),
  set: (text) => localStorage.setItem(key, text.replace(/^.*#token=/s, "").replace(/[^\w-]/g, "")),
  forget: () => localStorage.removeItem(key),
};

// A Problem is what the server says of a request that failed. Its status is 0 if there was no answer.
export class Problem extends Error {
  constructor(status, message, hint) {
    super(message);
    Object.assign(this, { status, hint });
  }
}

// route`batches/${id}` keeps each value within its part of the address.
export function route(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

async function request(path, options) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...options, cache: "no-store", headers: { Authorization: `Bearer ${token.get()}` } });
  } catch {
    throw new Problem(0, "the server does not answer");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Problem(response.status, body.error ?? `the server answers with status ${response.status}`, body.hint);
}

export async function get(path, signal) {
  return (await request(path, { signal })).json();
}

export async function getLines(path, signal) {
  const text = await (await request(path, { signal })).text();
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

export async function post(path, body) {
  return (await request(path, { method: "POST", body: body && JSON.stringify(body) })).json();
}

// download saves an answer as a file. Its type is one that no browser renders.
export async function download(path, name) {
  const content = await (await request(path)).blob();
  const href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
