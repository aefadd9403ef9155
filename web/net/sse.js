// Cuts a stream of bytes into server-sent events.

const LINE_FEED = 10;

export class EventReader {
  #decoder = new TextDecoder();
  #line = "";
  #size = 0;
  /** @type {string[]} */
  #data = [];

  /**
   * Yields each event that these bytes complete. `size` is all the bytes that it took up, so that
   * their sum is a place from which the stream can be read again. A comment has empty `data`.
   * @param {Uint8Array} bytes
   * @returns {Generator<{data: string, size: number}>}
   */
  *read(bytes) {
    for (let start = 0; start < bytes.length; ) {
      const end = bytes.indexOf(LINE_FEED, start) + 1 || bytes.length;
      this.#line += this.#decoder.decode(bytes.subarray(start, end), { stream: true });
      this.#size += end - start;
      start = end;
      if (bytes[end - 1] !== LINE_FEED) return;

      const line = this.#line.replace(/\r?\n$/, "");
      this.#line = "";
      if (line.startsWith("data:")) this.#data.push(line.slice("data:".length).trimStart());
      if (line) continue;
      const event = { data: this.#data.join("\n"), size: this.#size };
      this.#data = [];
      this.#size = 0;
      yield event;
    }
  }
}
