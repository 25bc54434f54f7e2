// Follows a job's output.

import { get, route } from "./api.js";

// longest is how many characters of a stream are kept, from its end.
const longest = 1 << 20;

class Stream {
  text = "";
  cut = false;
  end = 0; // in bytes
  #decoder = new TextDecoder();

  // Chunks may overlap.
  add({ offset, data }) {
    const bytes = Uint8Array.from(atob(data ?? ""), (c) => c.charCodeAt(0));
    this.text += this.#decoder.decode(bytes.subarray(Math.max(0, this.end - offset)), { stream: true });
    this.end = Math.max(this.end, offset + bytes.length);
    this.cut ||= this.text.length > longest;
    this.text = this.text.slice(-longest);
  }
}

export class Logs {
  #attempt;
  #cursor = 0;

  constructor(job) {
    this.job = job;
    this.#reset();
  }

  #reset() {
    Object.assign(this, { stdout: new Stream(), stderr: new Stream() });
  }

  // read takes in what has been written since the last call.
  async read(signal) {
    for (let more = true; more; ) {
      const page = await get(route`jobs/${this.job}/logs?cursor=${this.#cursor}`, signal);
      if (page.attempt !== this.#attempt) this.#reset();
      for (const chunk of page.chunks ?? []) this[chunk.stream].add(chunk);
      [this.#attempt, this.#cursor, more] = [page.attempt, page.cursor, page.more];
    }
  }
}
