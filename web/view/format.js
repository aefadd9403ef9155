// Numbers as the page writes them.

/** @param {number} n */
export function count(n) {
  return Math.round(n).toLocaleString("en");
}

/**
 * In the units of 1,024 that context sizes are given in.
 * @param {number} n
 */
export function tokens(n) {
  return n < 1024 ? String(n) : `${Number((n / 1024).toFixed(n < 10240 ? 1 : 0))}K`;
}

/** @param {number} bytes */
export function size(bytes) {
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  const value = bytes / 1024 ** unit;
  return `${value.toFixed(unit && value < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][unit]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${seconds < 10 ? seconds.toFixed(1) : whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function plural(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {import("../chat/records.js").Target} target */
export function modelName({ peer, model }) {
  return peer ? `${model} (${peer})` : model;
}

/**
 * The figures under a reply.
 * @param {import("../chat/records.js").Stats} stats
 */
export function figures({ tokens: made, speed, seconds, prompt, cached, drafted, accepted = 0, estimated }) {
  if (!made) return "";
  const parts = [
    speed && `${estimated ? "about " : ""}${speed < 100 ? speed.toFixed(1) : count(speed)} tok/s`,
    plural(made, "token"),
    seconds && duration(seconds),
    cached && prompt && `${count(cached)} of ${count(prompt)} cached`,
    drafted && `${Math.round((100 * accepted) / drafted)}% of drafts accepted`,
  ];
  return parts
    .filter(Boolean)
    .map((part) => String(part).replaceAll(" ", "\u00a0"))
    .join(" · ");
}
