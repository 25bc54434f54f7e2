// Runs once in a JavaScript guest, and gives snippets streams, files, HTTP, timers and tools through
// the bridge. The guest's own versions end it on a write of 16 KiB or on a timer.
const PART = 2500; // characters, each of which may take six bytes when the part is sent
const door = call_tool;
const AsyncFunction = (async () => {}).constructor;

function ask(op, values) {
  const request = JSON.stringify({ op, ...values }).replace(/[^ -~]/g, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
  let reply;
  for (let at = 0; at < request.length; at += PART) {
    reply = door("sbx", { part: request.slice(at, at + PART), last: at + PART >= request.length });
  }
  let text = reply.part;
  while (reply.more) text += (reply = door("sbx", {})).part;
  const answer = JSON.parse(text);
  if ("error" in answer) {
    throw Object.assign(new Error([answer.errno, answer.error, values.path].filter(Boolean).join(": ")), { code: answer.errno });
  }
  return answer.value;
}

const toHex = (bytes) => Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");
const fromHex = (hex) => Uint8Array.from({ length: hex.length / 2 }, (_, i) => parseInt(hex.substr(2 * i, 2), 16));

function readAll(next) {
  const decoder = new TextDecoder();
  let text = "";
  for (let hex; (hex = next()); ) text += decoder.decode(fromHex(hex), { stream: true });
  return text + decoder.decode();
}

function withFile(path, write, use) {
  const handle = ask("open", { path, mode: write ? "w" : "r", read: !write, write });
  try {
    return use(handle);
  } finally {
    ask("close", { handle });
  }
}

function show(value) {
  if (value === null || typeof value !== "object" || value instanceof Error) return String(value);
  try {
    return JSON.stringify(value, (_, part) => (part instanceof Map || part instanceof Set ? [...part] : part));
  } catch {
    return String(value);
  }
}

// It is set once a snippet has exited. One that catches that runs on, unheard.
let code = null;
const writer = (stream) => (text) => code === null && ask("print", { stream, text: String(text) }) === null;
const printer = (stream) => (...values) => void writer(stream)(values.map(show).join(" ") + "\n");

let timers = [];
let lastTimer = 0;
const addTimer = (repeats) => (callback, wanted, ...values) => {
  const delay = Number(wanted) || 0;
  timers.push({ id: ++lastTimer, due: Date.now() + delay, every: repeats ? delay : null, fire: () => callback(...values) });
  return lastTimer;
};
const clearTimer = (id) => void (timers = timers.filter((timer) => timer.id !== id));

// Nothing tells when the promises that are ready have all run, so they get this many turns before a timer.
const TURNS = 1000;

async function runTimers(ended) {
  while (true) {
    for (let turn = 0; turn < TURNS; turn++) await null;
    if (ended() || timers.length === 0) return;
    const next = timers.reduce((a, b) => (b.due < a.due ? b : a));
    ask("sleep", { seconds: Math.max(0, next.due - Date.now()) / 1000 });
    if (next.every === null) clearTimer(next.id);
    else next.due = Date.now() + next.every;
    next.fire();
  }
}

// What a snippet finds in scope.
const given = {
  call_tool: (name, values = {}) => ask("tool", { name, arguments: values }),
  read_stdin: () => readAll(() => ask("input", {})),
  read_file: (path) => withFile(path, false, (handle) => readAll(() => ask("read", { handle, most: 64 << 10 }))),
  write_file(path, data) {
    const bytes = typeof data === "string" ? new TextEncoder().encode(data) : new Uint8Array(data);
    withFile(path, true, (handle) => {
      for (let at = 0; at < bytes.length; ) at += ask("write", { handle, data: toHex(bytes.subarray(at, at + (64 << 10))) });
    });
  },
  async fetch(url, { method = "GET", headers = {}, body = null } = {}) {
    const got = ask("http", { method, url: String(url), headers, body });
    return {
      status: got.status, ok: got.status >= 200 && got.status < 300, headers: new Map(Object.entries(got.headers)),
      text: async () => got.body, json: async () => JSON.parse(got.body),
    };
  },
  setTimeout: addTimer(false), setInterval: addTimer(true), clearTimeout: clearTimer, clearInterval: clearTimer,
};

// Every guest starts from one image, random state included.
Math.random = () => {
  const [high, low] = crypto.getRandomValues(new Uint32Array(2));
  return ((high >>> 5) * 2 ** 26 + (low >>> 6)) / 2 ** 53;
};

// The guest's monotonic clock stands still.
const booted = Date.now();
performance.now = () => Date.now() - booted;

// The guest does not tell of a rejection that nothing handles. So a snippet that does not await at its
// top level is taken to await its last expression, as in main().
async function start(source) {
  try {
    new Function(`(class { static { ${source}\n} })`); // which allows neither await nor return
  } catch {
    return new AsyncFunction(source)();
  }
  return new Function("return eval(arguments[0])")(source);
}

globalThis.__sbxRun = async () => {
  const begun = ask("begin", {});
  const exited = Symbol("exit");
  code = null;
  const fail = (error) => {
    if (error !== exited) printer(2)(error);
    code ??= 1;
  };
  timers = [];
  // The guest puts its own back before each run, in the very object that it finds as console.
  const assert = (holds, ...values) => (holds ? undefined : printer(2)("Assertion failed", ...values));
  Object.assign(globalThis, given, { console: { log: printer(1), info: printer(1), debug: printer(1), warn: printer(2), error: printer(2), assert } });
  const process = (globalThis.process = {
    env: begun.env, stdout: { write: writer(1) }, stderr: { write: writer(2) },
    exit(status) {
      code ??= status ?? process.exitCode ?? 0;
      throw exited;
    },
  });
  for (const name of begun.tools) globalThis[name] ??= (values) => given.call_tool(name, values);
  let finished = false;
  try {
    start(begun.code).then(() => (finished = true), fail);
    await runTimers(() => code !== null);
    for (let turn = 0; !finished && code === null && turn < 1000 * TURNS; turn += TURNS) await runTimers(() => code !== null);
    if (!finished && code === null) fail("the snippet awaits a promise that nothing will settle");
  } catch (error) {
    fail(error);
  }
  ask("exit", { code: Number(code ?? process.exitCode ?? 0) | 0 });
};
