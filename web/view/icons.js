// The page's icons: strokes on a square of 24.

/** @type {Record<string, string>} */
const PATHS = {
  alert: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7.5v5.5M12 16.5v.01",
  bulb: "M9.5 21h5M9 17.5c0-3-3.5-4-3.5-8a6.5 6.5 0 0 1 13 0c0 4-3.5 5-3.5 8z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m7 10 5 5 5-5",
  close: "m6 6 12 12M18 6 6 18",
  columns: "M4 5h6.5v14H4zM13.5 5H20v14h-6.5z",
  compose:
    "M11 4.5H7A2.5 2.5 0 0 0 4.5 7v10A2.5 2.5 0 0 0 7 19.5h10a2.5 2.5 0 0 0 2.5-2.5v-4M10 14l.7-3.2L18 3.5 20.5 6l-7.3 7.3z",
  copy: "M10.5 8.5h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-8a2 2 0 0 1-2-2v-8a2 2 0 0 1 2-2M15.5 5a2 2 0 0 0-2-1.5h-8a2 2 0 0 0-2 2v8a2 2 0 0 0 1.5 2",
  down: "M12 5v14m-6-6 6 6 6-6",
  download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 19.5h14",
  file: "M13.5 3.5H6v17h12V8zM13 4v4.5h4.5M9 13h6M9 16.5h4",
  left: "m14 7-5 5 5 5",
  pencil: "m4 20 1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  play: "M8 5.5v13L18.5 12z",
  plus: "M12 5v14M5 12h14",
  redo: "M19.5 13a7.5 7.5 0 1 1-2-6.2L20 9.5M20 4.5v5h-5",
  right: "m10 7 5 5-5 5",
  search: "M11 4.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M16 16l4 4",
  sidebar:
    "M6 4.5h12A2.5 2.5 0 0 1 20.5 7v10a2.5 2.5 0 0 1-2.5 2.5H6A2.5 2.5 0 0 1 3.5 17V7A2.5 2.5 0 0 1 6 4.5M9.5 4.5v15",
  sliders:
    "M4 8h8m5 0h3M4 16h3m5 0h8M14.5 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M9.5 13.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5",
  stop: "M8 8h8v8H8z",
  tool: "M9 3.5V8m6-4.5V8M6.5 8h11v3.5a5.5 5.5 0 0 1-11 0zM12 17v4",
  trash: "M4.5 7h15M9.5 7V4h5v3M6.5 7l1 13h9l1-13",
  up: "M12 19V5m-6 6 6-6 6 6",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M5 19.5h14",
};

const SVG = "http://www.w3.org/2000/svg";

/** @param {string} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", `icon ${name}-icon`);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

/** Gives the elements of index.html the icons that they name, and their labels as tips. */
export function fillIcons() {
  for (const element of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-icon]"))) {
    element.prepend(icon(element.dataset.icon ?? ""));
    element.title = element.getAttribute("aria-label") ?? "";
  }
}
