// The two records that make up a conversation. docs/chat-page.md describes them for users.

/**
 * @typedef {{peer: string, model: string}} Target  `peer` is empty for a model of trit's own
 *
 * @typedef {object} Chat
 * @property {string} id
 * @property {string} title
 * @property {number} updated  milliseconds since 1970
 * @property {string} leaf     the last message of the branch that is shown
 * @property {string} effort
 * @property {Target[]} targets  several are compared
 *
 * @typedef {{kind: "image" | "text", name: string, data: string}} Attachment  an image is a data: URL
 *
 * @typedef {object} Call
 * @property {string} id
 * @property {string} name
 * @property {string} arguments
 * @property {string} server  the URL of the MCP server that offered the tool
 * @property {"asked" | "running" | "done" | "failed" | "denied"} state
 * @property {string} result
 * @property {Attachment[]} [images]  those of the result
 *
 * @typedef {object} Stats
 * @property {number} [tokens]
 * @property {number} [speed]     tokens a second
 * @property {number} [seconds]
 * @property {number} [thought]   seconds
 * @property {number} [thoughtCut] 1 if the server closed the thought before the model did
 * @property {number} [prompt]    tokens, with the cached ones
 * @property {number} [cached]
 * @property {number} [drafted]
 * @property {number} [accepted]
 * @property {number} [estimated] 1 if the browser counted and timed the reply
 *
 * @typedef {object} Message
 * @property {string} id
 * @property {string} chat
 * @property {string} parent   empty for a first message; messages with one parent are versions
 * @property {number} created
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {Attachment[]} attachments
 * @property {string} reasoning
 * @property {Call[]} calls
 * @property {string} group    shared by replies that are compared
 * @property {string} peer
 * @property {string} model
 * @property {string} precision
 * @property {Stats} stats
 * @property {"pending" | "done" | "cut" | "stopped" | "failed"} state
 * @property {string} error
 * @property {{id: string, offset: number, completion: string, finish: string}} stream  how much of
 *   the server's recording is in this record, and the completion's id and finish_reason
 */

/** Unguessable. crypto.randomUUID is missing where the page is served without TLS. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function newStream() {
  return { id: newId(), offset: 0, completion: "", finish: "" };
}

/**
 * @param {Partial<Chat>} fields
 * @returns {Chat}
 */
export function newChat(fields) {
  return { id: newId(), title: "", updated: Date.now(), leaf: "", effort: "", targets: [], ...fields };
}

/**
 * @param {Partial<Message>} fields
 * @returns {Message}
 */
export function newMessage(fields) {
  return {
    id: newId(),
    chat: "",
    parent: "",
    created: Date.now(),
    role: "user",
    content: "",
    attachments: [],
    reasoning: "",
    calls: [],
    group: "",
    peer: "",
    model: "",
    precision: "",
    stats: {},
    state: "done",
    error: "",
    stream: newStream(),
    ...fields,
  };
}

/** @param {Call} call */
export function isOpen(call) {
  return call.state === "asked" || call.state === "running";
}
