// Writes figures for people to read.

export const count = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
// No score below a pass rounds up to one.
export const score = (n) => (n === null ? "" : String(Math.min(Number(n.toPrecision(4)), n < 1 ? 0.9999 : Infinity)));

// A share that is not whole never rounds to 100%, nor one above nothing to 0%.
export function percent(part, whole) {
  const share = (100 * part) / whole;
  return `${part > 0 && part < whole ? Math.min(Math.max(share, 0.1), 99.9).toFixed(1) : share}%`;
}

export function dollars(n) {
  const digits = n === 0 || n >= 1 ? 2 : n < 0.0001 ? 6 : 4;
  return `$${n.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

// cap writes a budget as it was given.
export const cap = (n) => `$${n.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 6 })}`;

export function span(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.floor(minutes / 1440)} days`;
}

// since takes times as the API writes them. With no end, it is now.
export function since(start, end) {
  const seconds = Math.max(0, (end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000;
  return end || seconds >= 60 ? span(seconds) : `${Math.floor(seconds)} s`;
}

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return power ? `${(n / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${n} B`;
}

const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
export const date = (time) => days.format(new Date(time));
export const clock = (time) => new Date(time).toLocaleTimeString();
