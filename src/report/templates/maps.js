// The two molecules on show, and the pinned pixel. All three are in the address, so a link or Back restores them.

for (const section of data.sections) {
  section.flags = decoded(Float32Array, section.flags);
  for (const panel of section.panels) {
    for (const key of ["values", "errors", "limits", "lowerLimits"]) panel[key] = decoded(Float32Array, panel[key]);
  }
}
const sides = [...document.querySelectorAll(".side")];
const noise = data.sections.at(-1).panels.find((panel) => panel.name === "noise_k");
const isBlank = (at) => !Number.isFinite(noise?.values[at]);
const element = (id) => document.getElementById(id);

function view() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const place = (key, axis, count) => {
    const pixel = Number.parseInt(asked.get(key), 10);
    return Math.min(Math.max(Math.round((Number.isNaN(pixel) ? data.reference[axis] : pixel) / data.stride), 0), count - 1);
  };
  const section = (side, nth) => data.sections.find((each) => each.folder === asked.get(side.id)) ?? data.sections[nth];
  return { x: place("x", 0, columns), y: place("y", 1, rows), sections: sides.map(section) };
}

function change(changes) {
  const asked = new URLSearchParams(location.hash.slice(1));
  Object.entries(changes).forEach(([key, value]) => asked.set(key, value));
  location.hash = asked;
  show();
}

function pin(x, y) {
  const within = (value, count) => Math.min(Math.max(value, 0), count - 1) * data.stride;
  change({ x: within(x, columns), y: within(y, rows) });
}

// To the second figure of its error.
function valueText(panel, at, flags) {
  const [value, error] = [panel.values[at], panel.errors[at]];
  if (Number.isFinite(panel.limits[at])) return `< ${brief(panel.limits[at], 2)}`;
  if (Number.isFinite(panel.lowerLimits[at])) return `> ${brief(panel.lowerLimits[at], 2)}`;
  if (!Number.isFinite(value)) return flags & 3 || isBlank(at) ? "–" : "not measured";
  if (!(error > 0)) return brief(value, 4) + (error === 0 ? " (fixed)" : "");
  const digits = Math.floor(Math.log10(Math.abs(value) || error)) - Math.floor(Math.log10(error)) + 2;
  return `${brief(value, Math.min(Math.max(digits, 1), 7))} ± ${brief(error, 2)}`;
}

function flagWords(section, at) {
  if (isBlank(at)) return data.flags[0];
  if (section.flags[at] === 1) return "not in this pixel";
  return data.flags.filter((_, bit) => section.flags[at] & (1 << bit)).join("; ");
}

function sexagesimal(value, decimals, marks) {
  const ticks = Math.round(Math.abs(value) * 3600 * 10 ** decimals) / 10 ** decimals;
  const parts = [Math.floor(ticks / 3600), Math.floor(ticks / 60) % 60, (ticks % 60).toFixed(decimals)];
  return parts.map((part, at) => (part < 10 ? "0" : "") + part + marks[at]).join("");
}

function coordinates(at) {
  if (!sky) return "";
  const [lon, lat] = [(sky.centreDeg[0] + sky.lon[at] / 3600 + 360) % 360, sky.centreDeg[1] + sky.lat[at] / 3600];
  if (sky.isGalactic) return `: l = ${lon.toFixed(5)}°, b = ${lat.toFixed(5)}°`;
  return `: RA ${sexagesimal(lon / 15, 3, "hms")}, Dec ${lat < 0 ? "−" : "+"}${sexagesimal(lat, 2, "°′″")} (${sky.equinox < 1984 ? "B" : "J"}${sky.equinox})`;
}

// Points are drawn side by side, so that the gaps between windows take no room.
const plot = new uPlot(
  {
    width: element("spectrum").clientWidth,
    height: 190,
    legend: { show: false },
    scales: { x: { time: false } },
    axes: [
      { size: 28, space: 110, values: (_, ticks) => ticks.map((at) => (at in data.freqMhz ? `${data.freqMhz[at].toFixed(1)} MHz` : "")) },
      { label: "K", labelSize: 14 },
    ],
    series: [{}, ...["#222", "#d9482b", "#1668b8"].map((stroke) => ({ stroke, points: { show: false } }))],
  },
  [data.freqMhz.map((_, at) => at), [], [], []],
  element("spectrum"),
);

function showSpectrum(x, y, isEmpty) {
  const apart = ({ pixel }) => Math.hypot(pixel[0] - x, pixel[1] - y);
  const nearest = data.spectra.reduce((best, each) => (apart(each) < apart(best) ? each : best), data.spectra[0]);
  const count = data.freqMhz.length;
  const steps = isEmpty || !nearest ? new Array(2 * count).fill(-32768) : decoded(Int16Array, nearest.steps);
  const kelvin = Array.from(steps, (step) => (step === -32768 ? null : step * nearest.stepK));
  const [observed, model] = [kelvin.slice(0, count), kelvin.slice(count)];
  const residual = observed.map((value, at) => (value === null ? null : value - model[at]));
  const drop = Math.max(0, ...residual) - Math.min(0, ...observed);
  // The zoom stays, so that one line can be followed across the map.
  const { min, max } = plot.scales.x;
  plot.setData([plot.data[0], observed, model, residual.map((value) => (value === null ? null : value - drop))]);
  if (max > min) plot.setScale("x", { min, max });
  const notes = ["Drag to zoom, and double-click to go back."];
  if (data.spectrumBin > 1) notes.unshift(`Up to ${data.spectrumBin} channels are averaged into each point.`);
  if (nearest && apart(nearest) > 0) notes.unshift(`This is the spectrum of [${nearest.pixel.join(", ")}], the nearest that this page holds.`);
  element("spectrum-note").textContent = isEmpty ? "This pixel is blank or masked." : notes.join(" ");
}

function show() {
  const { x, y, sections } = view();
  const at = y * columns + x;
  sides.forEach((side, nth) => {
    const [section, maps] = [sections[nth], side.querySelector(".maps")];
    if (side.dataset.folder !== section.folder) {
      side.dataset.folder = side.querySelector("select").value = section.folder;
      maps.replaceChildren(...section.panels.map((panel) => mapFigure(panel, isBlank)));
    }
    const words = flagWords(section, at);
    side.querySelector(".flags").textContent = `The files are in maps/${section.folder}.${words ? ` At the pin: ${words}.` : ""}`;
    section.panels.forEach((panel, place) => {
      const figure = maps.children[place];
      figure.querySelector(".pin").setAttribute("transform", `translate(${box.left + cell * (x + 0.5)} ${box.top + cell * (rows - y - 0.5)})`);
      figure.querySelector("output").textContent = valueText(panel, at, section.flags[at]);
    });
  });
  element("place").textContent = `Pixel [${x * data.stride}, ${y * data.stride}]${coordinates(at)}`;
  showSpectrum(x * data.stride, y * data.stride, isBlank(at));
  const table = element("values").tBodies[0];
  table.replaceChildren();
  for (const section of data.sections.filter((each) => each.folder && each.flags[at] !== 1)) {
    const panels = [/^beam_column/, /^t_(ex|kin)/, /^v_lsr/, /^fwhm/].map((name) => section.panels.find((panel) => name.test(panel.name)));
    const texts = panels.map((panel) => (panel ? valueText(panel, at, section.flags[at]) : "not measured"));
    const row = table.insertRow();
    [section.heading, ...texts, flagWords(section, at)].forEach((text) => (row.insertCell().textContent = text));
  }
}

for (const side of sides) {
  const [select, maps] = [side.querySelector("select"), side.querySelector(".maps")];
  select.append(...data.sections.map((section) => new Option(section.heading, section.folder)));
  select.addEventListener("change", () => change({ [side.id]: select.value }));
  maps.addEventListener("click", (event) => {
    if (!event.target.matches(".sky")) return;
    const { left, bottom, width, height } = event.target.getBoundingClientRect();
    pin(Math.floor(((event.clientX - left) / width) * columns), Math.floor(((bottom - event.clientY) / height) * rows));
  });
  maps.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    pin(view().x + step[0], view().y + step[1]);
  });
}
element("thinning").textContent = [
  data.stride > 1 ? `To keep this page small, its maps show one pixel in ${data.stride} each way; the FITS files have them all.` : "",
  data.spectrumStride > 1 ? `It holds the spectrum of one pixel in ${data.spectrumStride} each way; the model and residual cubes have them all.` : "",
].join(" ");
addEventListener("hashchange", show);
addEventListener("resize", () => plot.setSize({ width: element("spectrum").clientWidth, height: 190 }));
show();
