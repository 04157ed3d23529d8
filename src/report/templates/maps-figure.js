// One map as a figure: its picture, sky axes, beam, scale bar, north arrow and colour bar.

const data = JSON.parse(document.getElementById("data").textContent);
const [columns, rows] = data.size.map((side) => Math.ceil(side / data.stride));

const RAMPS = {
  rising: [[28, 16, 68], [59, 82, 139], [33, 145, 140], [110, 205, 90], [253, 231, 37]],
  diverging: [[33, 80, 172], [130, 180, 220], [250, 240, 190], [240, 150, 115], [170, 24, 43]],
};
const [LIMIT, SATURATED, NO_VALUE, BLANK] = [[165, 165, 165, 255], [250, 190, 150, 255], [232, 232, 232, 255], [0, 0, 0, 0]];
// The picture's place in a figure that is 300 units wide, and the side of a pixel there.
const cell = 246 / Math.max(columns, rows);
const box = { left: 44, top: 4, width: cell * columns, height: cell * rows };

function decoded(Type, base64) {
  return base64 ? new Type(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer) : [];
}

function brief(value, digits) {
  const isPlain = value === 0 || (Math.abs(value) >= 0.01 && Math.abs(value) < 1e4);
  if (isPlain) return String(Number(value.toPrecision(digits)));
  return Number(value.toPrecision(digits)).toExponential().replace("e+", "e");
}

function draw(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return Object.assign(element, { textContent: text });
}

// 1, 2 or 5 times a power of ten, and no more than `most`.
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([5, 2].find((digit) => digit * power <= most) ?? 1);
}

function evenTicks(low, high) {
  if (!(high > low)) return [low];
  const step = roundStep((high - low) / 2.5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function logTicks(low, high) {
  const decades = Math.log10(high / low);
  if (decades < 0.8) return evenTicks(low, high);
  const [digits, ticks] = [decades < 1.6 ? [1, 2, 5] : decades < 2.5 ? [1, 3] : [1], []];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += Math.ceil(decades / 5)) {
    ticks.push(...digits.map((digit) => digit * 10 ** power));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

// Offsets to the east and north of the map's middle, in arcseconds. A map of one row or column has no axes.
const sky = data.sky && {
  ...data.sky,
  lon: decoded(Float32Array, data.sky.lon),
  lat: decoded(Float32Array, data.sky.lat),
  offset(x, y) {
    const at = y * columns + x;
    return [this.lon[at] * Math.cos((this.centreDeg[1] * Math.PI) / 180), this.lat[at]];
  },
};

function drawAxes(svg) {
  const bottom = box.top + box.height;
  const hasSky = sky && columns > 1 && rows > 1;
  const offset = hasSky ? (x, y) => sky.offset(x, y) : (x, y) => [x * data.stride, y * data.stride];
  const [origin, right, up] = [offset(0, 0), offset(columns - 1, 0), offset(0, rows - 1)];
  // On a map that is turned on its side, each edge is labelled with the other coordinate.
  const along = Number(Math.abs(right[0] - origin[0]) < Math.abs(right[1] - origin[1]));
  const span = Math.hypot(right[0] - origin[0], right[1] - origin[1]);
  const [unit, arcsec] = span > 18000 ? ["°", 3600] : span > 300 ? ["′", 60] : ["″", 1];
  const scale = hasSky ? arcsec : 1;
  const names = hasSky ? (sky.isGalactic ? ["Δl", "Δb"] : ["ΔRA", "ΔDec"]).map((name) => `${name} (${unit})`) : ["x (pixels)", "y (pixels)"];
  const ticks = (axis, end, count) => {
    const [from, to] = [origin[axis] / scale, end[axis] / scale];
    const all = evenTicks(Math.min(from, to), Math.max(from, to));
    return all.map((tick) => [brief(tick, 4), cell * (0.5 + (((count - 1) * (tick - from)) / (to - from) || 0))]);
  };
  const axes = draw(svg, "g", { class: "axes", "text-anchor": "middle" });
  for (const [label, place] of ticks(along, right, columns)) {
    draw(axes, "path", { d: `M${box.left + place} ${bottom}v4` });
    draw(axes, "text", { x: box.left + place, y: bottom + 14 }, label);
  }
  for (const [label, place] of ticks(1 - along, up, rows)) {
    draw(axes, "path", { d: `M${box.left} ${bottom - place}h-4` });
    draw(axes, "text", { x: box.left - 6, y: bottom - place + 3, "text-anchor": "end" }, label);
  }
  draw(axes, "text", { x: box.left + box.width / 2, y: bottom + 26 }, names[along]);
  draw(axes, "text", { transform: `translate(10 ${box.top + box.height / 2}) rotate(-90)` }, names[1 - along]);
  if (!hasSky) return;

  // From arcseconds east and north to the figure's units, in which y runs down.
  const [a, b] = right.map((value, axis) => (value - origin[axis]) / (cell * (columns - 1)));
  const [c, d] = up.map((value, axis) => (origin[axis] - value) / (cell * (rows - 1)));
  const [east, north] = [[d, -b], [-c, a]].map((way) => way.map((part) => part / (a * d - b * c)));
  const perArcsec = Math.hypot(...north);
  const marks = draw(svg, "g", { class: "marks", "text-anchor": "middle" });
  const [major, minor] = sky.beamArcsec;
  const margin = 5 + Math.min((major * perArcsec) / 2, box.width / 2);
  const transform = `matrix(${east} ${north} ${box.left + margin} ${bottom - margin}) rotate(${-sky.beamAngleDeg})`;
  draw(marks, "ellipse", { class: "beam", rx: minor / 2, ry: major / 2, transform, "vector-effect": "non-scaling-stroke" });
  const length = roundStep(span / scale / 3);
  const [end, long] = [box.left + box.width - 8, length * scale * perArcsec];
  draw(marks, "path", { d: `M${end} ${bottom - 8}h${-long}`, "stroke-width": 2 });
  draw(marks, "text", { class: "scale", x: end - long / 2, y: bottom - 13 }, brief(length, 2) + unit);
  const [x, y, turn] = [box.left + box.width - 24, box.top + 26, (Math.atan2(north[0], -north[1]) * 180) / Math.PI];
  draw(marks, "path", { d: "M0 8V-10m-3 5l3 -5l3 5", transform: `translate(${x} ${y}) rotate(${turn})` });
  draw(marks, "text", { class: "north", x: x + (17 * north[0]) / perArcsec, y: y + 3 + (17 * north[1]) / perArcsec }, "N");
}

function picture(width, height, colourAt) {
  const [canvas, image] = [Object.assign(document.createElement("canvas"), { width, height }), new ImageData(width, height)];
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) image.data.set(colourAt(y * width + x), 4 * ((height - 1 - y) * width + x));
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

function colour(ramp, share) {
  const place = Math.min(Math.max(Number.isNaN(share) ? 0.5 : share, 0), 0.9999) * (ramp.length - 1);
  const below = Math.floor(place);
  return [...ramp[below].map((level, at) => level + (place - below) * (ramp[below + 1][at] - level)), 255];
}

function mapFigure(panel, isBlank) {
  const { values, limits, lowerLimits, scale } = panel;
  const sorted = values.filter((value) => (scale === "log" ? value > 0 : Number.isFinite(value))).sort();
  // A few wild pixels must not set the colours.
  const [low, high] = [0.01, 0.995].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  const warp = scale === "log" ? Math.log : Number;
  const share = (value) => (warp(value) - warp(low)) / (warp(high) - warp(low));
  const ramp = scale === "diverging" ? RAMPS.diverging : RAMPS.rising;

  const figure = document.createElement("figure");
  figure.dataset.name = panel.name;
  figure.appendChild(document.createElement("figcaption")).textContent = panel.title + (panel.unit ? ` (${panel.unit})` : "");
  const barTop = box.top + box.height + 33;
  const svg = draw(figure, "svg", { viewBox: `0 0 300 ${barTop + 36}`, role: "img", "aria-label": panel.title });
  const place = { x: box.left, y: box.top, width: box.width, height: box.height };
  const href = picture(columns, rows, (at) => {
    if (Number.isFinite(values[at])) return colour(ramp, share(values[at]));
    if (Number.isFinite(lowerLimits[at])) return SATURATED;
    return Number.isFinite(limits[at]) ? LIMIT : isBlank(at) ? BLANK : NO_VALUE;
  });
  draw(svg, "image", { ...place, class: "sky", href, preserveAspectRatio: "none" });
  draw(svg, "rect", { ...place, class: "frame" });
  drawAxes(svg);
  draw(svg, "path", { class: "pin", d: "M-9 0h6m6 0h6M0 -9v6m0 6v6" });

  const bar = draw(svg, "g", { class: "colour-bar", "text-anchor": "middle" });
  let words = "no pixel measures it";
  if (sorted.length) {
    const strip = picture(64, 1, (at) => colour(ramp, high > low ? at / 63 : 0.5));
    draw(bar, "image", { x: box.left, y: barTop, width: 236, height: 8, href: strip, preserveAspectRatio: "none" });
    for (const tick of (scale === "log" ? logTicks : evenTicks)(low, high)) {
      const x = box.left + 236 * (high > low ? share(tick) : 0.5);
      draw(bar, "path", { d: `M${x} ${barTop + 8}v3` });
      draw(bar, "text", { class: "tick", x, y: barTop + 21 }, brief(tick, 5));
    }
    const isClipped = low > sorted[0] || high < sorted.at(-1);
    const clipped = isClipped ? `, clipped; all lie in ${brief(sorted[0], 3)} to ${brief(sorted.at(-1), 3)}` : "";
    words = (scale === "log" ? "logarithmic" : "linear") + clipped;
  }
  draw(bar, "text", { class: "words", x: box.left + 118, y: barTop + 33, fill: "#666" }, words);
  figure.appendChild(document.createElement("output"));
  return figure;
}
