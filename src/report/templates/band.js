// The run's data, and what the other scripts share. The page joins them into one module.

const byId = (id) => document.getElementById(id);
const jsonOf = (id) => JSON.parse(byId(id).textContent);
const run = jsonOf("run");
for (const part of ["sheets", "molecules", "aliases", "marks"]) run[part] = jsonOf(`run-${part}`);
const C_KMS = 299792.458;
const FONT = "12px system-ui, sans-serif";
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** The inverse of `pack` in page/spectrum.rs. */
function unpack(text) {
  const letters = atob(text);
  const bytes = new DataView(new ArrayBuffer(letters.length));
  for (let at = 0; at < letters.length; at++) bytes.setUint8(at, letters.charCodeAt(at));
  const values = new Float32Array(run.channels);
  for (let at = 0; at < letters.length; at += 8 + 2 * run.block) {
    const start = bytes.getUint32(at, true) * run.block;
    const scale = bytes.getFloat32(at + 4, true);
    for (let step = 0; step < run.block; step++) {
      const level = bytes.getInt16(at + 8 + 2 * step, true);
      values[start + step] = level === -32768 ? NaN : level * scale;
    }
  }
  return values;
}

const [data, baseline, model] = [run.data, run.baseline, run.model].map(unpack);
const freqOf = (segment, channel) => segment.first_mhz + (channel - segment.start) * segment.step_mhz;
const orNull = (value) => (Number.isFinite(value) ? value : null);

/** Strings become text nodes, so no name is ever read as markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Text whose Unicode sub- and superscripts become real ones. */
function typeset(text) {
  return text.split(/([₀-₉ₜₑᵤₓₚ]+)|([⁰¹²³⁴-⁹⁺⁻]+)/).flatMap((part, at) => {
    if (!part) return [];
    return at % 3 ? element(at % 3 === 1 ? "sub" : "sup", {}, part.normalize("NFKD")) : part;
  });
}

/** Calls `act` on a click, and on Enter or Space while the element itself has the focus. */
function activates(target, act) {
  target.onclick = act;
  target.addEventListener("keydown", (event) => {
    if (event.target !== target || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    act(event);
  });
  return target;
}

/** A uPlot axis whose numbers do not depend on the browser's language. */
function axis(options) {
  const values = (_, ticks) => ticks.map((tick) => String(+tick.toPrecision(10)).replace("-", "−"));
  const lines = { stroke: "#999", width: 1 };
  const look = { font: FONT, labelFont: "13px system-ui, sans-serif", labelSize: 20, gap: 3, grid: { show: false } };
  return { ...look, values, ticks: { ...lines, size: 4 }, border: { ...lines, show: true }, ...options };
}

const curve = (name, options) => ({ stroke: colour(name), width: 1, points: { show: false }, ...options });
const ownCurve = () => curve("own", { width: 1.5, fill: `${colour("own")}40`, fillTo: 0 });

/** The lowest and highest of some lists, with a little room. */
function padded(lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const value of list) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [-1, 1];
  const room = 0.05 * (high - low) || 1;
  return [low - room, high + room];
}
