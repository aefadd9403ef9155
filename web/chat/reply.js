// Receives one reply into its message. The server records the stream, and the message holds how much
// of it has been read, so the same loop starts a reply, and takes it up again after a dropped
// connection or a reload.

import { emit, messageOf } from "../events.js";
import { call, describe, pause, Refusal } from "../net/api.js";
import { offeredTools, whenConnected } from "../net/mcp.js";
import { findModel, refreshModels, refreshPeer } from "../net/models.js";
import { EventReader } from "../net/sse.js";
import { saveMessages } from "./library.js";
import { requestFor } from "./request.js";

const SAVE_MS = 1000;
const SILENCE_MS = 20000; // trit sends a heartbeat every five seconds
const BURST_SECONDS = 0.5; // tokens that come closer together say nothing of the speed
const FIRST_TRIES = 3;
const MAX_CALLS = 128;
const GATEWAY_STATUSES = [502, 504];

export class Reply {
  /**
   * How far the prompt has been read.
   * @type {{processed: number, total: number} | undefined}
   */
  prefill;
  /**
   * Resolves once the message has its precision.
   * @type {Promise<void> | undefined}
   */
  labelled;
  reconnecting = false;
  cancelled = false;
  #connection = new AbortController();
  #savedAt = 0;
  #began = performance.now();
  #firstTokenAt = 0;
  #ended = false;

  /**
   * @param {import("./conversation.js").Conversation} conversation
   * @param {import("./records.js").Message} message
   */
  constructor(conversation, message) {
    this.conversation = conversation;
    this.message = message;
    this.resumed = message.stream.offset > 0;
  }

  /** Leaves the message as it is, and run() soon returns. */
  cancel() {
    this.cancelled = true;
    this.#connection.abort();
  }

  /**
   * Resolves to how the reply ended.
   * @returns {Promise<{state: "done" | "cut" | "failed", error: string}>}
   */
  async run() {
    const { message } = this;
    if (message.peer && !findModel(message)) await refreshPeer(message.peer);
    await whenConnected();
    for (let failures = 0; !this.cancelled; ) {
      const before = message.stream.offset;
      try {
        await this.#read(await this.#connect());
        break;
      } catch (error) {
        if (this.cancelled || this.#ended) break;
        failures = message.stream.offset > before ? 1 : failures + 1;
        if (this.#isFinal(error, failures)) return { state: "failed", error: messageOf(error) };
        this.reconnecting = true;
        emit("progress", message);
        await pause(Math.min(failures / 2, 5));
      }
    }
    await this.labelled;
    const { finish } = message.stream;
    if (finish) return { state: finish === "length" ? "cut" : "done", error: "" };
    return { state: "failed", error: message.error || "The reply broke off before its end." };
  }

  /**
   * A reply that has begun is waited for until the server says that it has gone.
   * @param {unknown} error
   * @param {number} failures
   */
  #isFinal(error, failures) {
    const begun = this.message.stream.offset > 0;
    if (error instanceof Refusal) return !begun || !GATEWAY_STATUSES.includes(error.status);
    return !begun && failures >= FIRST_TRIES;
  }

  #connect() {
    const { peer, stream } = this.message;
    const { signal } = (this.#connection = new AbortController());
    if (stream.offset) return call("replies", { query: { resume: stream.id, from: String(stream.offset) }, signal });
    const body = requestFor(this.conversation, this.message);
    if (peer && this.conversation.messages.get(this.message.parent)?.calls.some(({ images }) => images))
      emit("notice", "A peer's model is not shown a tool's images.");
    const query = { resume: stream.id, ...(peer && { peer }) };
    return call(peer ? "peers/chat/completions" : "chat/completions", { query, body, signal });
  }

  /** @param {Response} response */
  async #read(response) {
    const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
    const events = new EventReader();
    this.reconnecting = false;
    for (;;) {
      emit("progress", this.message);
      const watchdog = setTimeout(() => this.#connection.abort(), SILENCE_MS);
      const { value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (!value || this.cancelled) return;
      for (const { data, size } of events.read(value)) {
        this.message.stream.offset += size;
        this.#takeEvent(data);
      }
      if (performance.now() - this.#savedAt > SAVE_MS) {
        this.#savedAt = performance.now();
        saveMessages(this.conversation, [this.message]);
      }
    }
  }

  /** @param {string} data */
  #takeEvent(data) {
    let chunk;
    try {
      chunk = JSON.parse(data);
    } catch {
      this.#ended ||= data === "[DONE]"; // else a heartbeat, or what a peer broke off in
    }
    if (!chunk) return;
    const { message } = this;
    const choice = chunk.choices?.[0];
    if (chunk.error) message.error = describe(chunk.error);
    for (const notice of Array.isArray(chunk.notices) ? chunk.notices : []) {
      if (notice?.type === "thought_cut") message.stats.thoughtCut = 1;
      else if (typeof notice?.message === "string") emit("notice", notice.message);
    }
    if (choice?.finish_reason) message.stream.finish = String(choice.finish_reason);
    message.stream.completion ||= String(chunk.id ?? "");
    this.prefill = chunk.prompt_progress ?? this.prefill;
    const grew = this.#takeDelta(choice?.delta ?? {});
    if (grew) this.#noteToken();
    if (chunk.timings) this.#takeTimings(chunk.timings);
    else this.#estimate(grew, chunk.usage);
    if (grew && !message.content && !message.calls.length) message.stats.thought = this.#decodeSeconds(chunk.timings);
  }

  /**
   * Returns whether it held anything.
   * @param {any} delta
   */
  #takeDelta(delta) {
    const { message } = this;
    const reasoning = delta.reasoning_content ?? delta.reasoning;
    if (reasoning) message.reasoning += reasoning;
    if (delta.content) message.content += delta.content;
    for (const { index = 0, id, function: piece } of delta.tool_calls ?? []) {
      if (index === MAX_CALLS) emit("notice", `The reply makes more than ${MAX_CALLS} calls. The rest are left out.`);
      if (!(index >= 0 && index <= message.calls.length && index < MAX_CALLS)) continue;
      const name = String(piece?.name ?? "");
      const server = offeredTools().get(name)?.connection.url ?? "";
      message.calls[index] ??= { id: String(id), name, arguments: "", server, state: "asked", result: "" };
      message.calls[index].arguments += piece?.arguments ?? "";
    }
    return Boolean(reasoning || delta.content || delta.tool_calls?.length);
  }

  /** By the first token the model is loaded, and its server can say in what precision. */
  #noteToken() {
    const { message } = this;
    this.prefill = undefined;
    if (this.#firstTokenAt) return;
    this.#firstTokenAt = performance.now();
    const note = () => {
      message.precision ||= findModel(message)?.precision ?? "";
      emit("progress", message);
    };
    if (findModel(message)?.status === "loaded") note();
    else this.labelled = refreshModels(message.peer).then(note, note);
  }

  /** @param {any} timings */
  #decodeSeconds(timings) {
    return (timings?.predicted_ms ?? performance.now() - this.#firstTokenAt) / 1000;
  }

  /** @param {Record<string, number>} t */
  #takeTimings(t) {
    const { stats } = this.message;
    delete stats.estimated;
    Object.assign(stats, {
      tokens: Number(t.predicted_n) || 0,
      speed: Number(t.predicted_per_second) || 0,
      seconds: (t.prompt_ms + t.predicted_ms) / 1000 || 0,
      prompt: Number(t.prompt_n + (t.cache_n ?? 0)) || 0,
      cached: Number(t.cache_n) || 0,
      drafted: Number(t.draft_n) || 0,
      accepted: Number(t.draft_n_accepted) || 0,
    });
  }

  /**
   * Without the server's timings, a chunk counts as a token until the usage comes.
   * @param {boolean} grew
   * @param {any} usage
   */
  #estimate(grew, usage) {
    const { stats } = this.message;
    if ((!grew && !usage) || (stats.tokens && !stats.estimated)) return;
    stats.estimated = 1;
    stats.tokens = Number(usage?.completion_tokens) || (stats.tokens ?? 0) + Number(grew);
    stats.prompt = Number(usage?.prompt_tokens) || stats.prompt;
    stats.cached = Number(usage?.prompt_tokens_details?.cached_tokens) || stats.cached;
    if (this.resumed) return; // a replayed stream comes all at once
    stats.seconds = (performance.now() - this.#began) / 1000;
    const decoding = this.#decodeSeconds(undefined);
    stats.speed = decoding < BURST_SECONDS ? stats.tokens / stats.seconds : (stats.tokens - 1) / decoding;
  }
}
