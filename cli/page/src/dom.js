// Text from the run reaches the document only through `append`, which never parses it.

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]/;

/**
 * An element for text from the run, which has its own direction. In JSON, each string has.
 * @param {string} tag
 * @param {string} className
 * @param {string} text
 */
export function prose(tag, className, text) {
  if (!/^[[{]/.test(text) || !RIGHT_TO_LEFT.test(text))
    return Object.assign(make(tag, className, text), { dir: "auto" });
  const parts = text
    .split(/("(?:[^"\\]|\\.)*")/)
    .map((part) => (RIGHT_TO_LEFT.test(part) ? make("bdi", "", part) : part));
  return make(tag, className, ...parts);
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action) {
  return Object.assign(make("button", "", label), { onclick: action });
}

/** @param {string} status */
export function badge(status) {
  return make("span", `badge ${status}`, status);
}

/** @param {string[][]} rows Each a name, a value and perhaps a remark. */
export function figures(rows) {
  return rows.map(([name, value, remark = ""]) =>
    make("div", "", make("dt", "", name), make("dd", "", value, " ", make("small", "", remark))),
  );
}

const rootStyle = getComputedStyle(document.documentElement);

/** @param {string} name A colour of the style sheet. */
export function colour(name) {
  return rootStyle.getPropertyValue(`--${name}`);
}

/**
 * Sizes and clears a canvas, and returns a pen that draws in CSS pixels.
 * @param {string} id
 * @param {number} width
 * @param {number} height
 */
export function freshPen(id, width, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${rootStyle.fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}
