// From a file that the user picked, pasted or dropped to an attachment.

/** @typedef {import("./records.js").Attachment} Attachment */

const MAX_TEXT_BYTES = 1 << 20;
const MAX_IMAGE_BYTES = 64 << 20;
// Every image is sent again with every message, so each is kept small.
const MAX_UNTOUCHED_BYTES = 1 << 20;
const MAX_SIDE = 2048;
const SERVER_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];
// Few browsers decode HEIC or know its type, but the server reads it.
const HEIC = /^image\/hei[cf]$|\.hei[cf]$/i;

/**
 * UTF-8, or UTF-16 with a byte order mark. Throws if the file is neither.
 * @param {Blob} file
 */
export async function readText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[String(bytes.subarray(0, 2))] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {
    // The same answer as for a NUL.
  }
  throw new Error("it is not text in UTF-8 or UTF-16");
}

/**
 * @param {Blob} file
 * @returns {Promise<string>}
 */
function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @param {File} file */
function isHeic(file) {
  return HEIC.test(file.type) || HEIC.test(file.name);
}

/** @param {File} file */
async function readImage(file) {
  const image = await createImageBitmap(file).catch(() => null);
  if (!image && isHeic(file)) return dataUrl(new Blob([file], { type: "image/heic" }));
  if (!image) throw new Error("this browser cannot read the image");
  const scale = Math.min(1, MAX_SIDE / Math.max(image.width, image.height));
  if (scale === 1 && file.size <= MAX_UNTOUCHED_BYTES && SERVER_TYPES.includes(file.type)) return dataUrl(file);

  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(scale * image.width));
  canvas.height = Math.max(1, Math.round(scale * image.height));
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.fillStyle = "white"; // JPEG has no transparency
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.9);
}

/**
 * SVG counts as text.
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
export async function readAttachment(file) {
  const isImage = isHeic(file) || (file.type.startsWith("image/") && file.type !== "image/svg+xml");
  const limit = isImage ? MAX_IMAGE_BYTES : MAX_TEXT_BYTES;
  if (file.size > limit) throw new Error(`it is larger than ${limit >> 20} MiB`);
  if (isImage) return { kind: "image", name: file.name, data: await readImage(file) };
  return { kind: "text", name: file.name, data: await readText(file) };
}
