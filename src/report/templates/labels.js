// The names on the spectrum. Each stands straight above its peak, or below its trough.

/** In pixels: the length that a label may have, and the distance between two. */
const LABEL_ROOM = 105;
const LABEL_PITCH = 13;

const peaks = run.peaks.map(([mhz, height, snr, label, entry, carriers]) => ({ mhz, x: xOf(mhz), height, snr, label, entry, carriers }));
peaks.sort((a, b) => Math.abs(b.snr) - Math.abs(a.snr));
const peaksInView = () => peaks.filter((peak) => peak.x >= view[0] && peak.x <= view[1]);
const markedPeak = () => state.line && peaks.find((peak) => mhzText(peak.mhz) === state.line);

/** The peaks whose labels are drawn, in order of frequency. */
let labelled = [];

/** Where labels would overlap, the marked line keeps its own, then the highlighted species, then the strongest. */
function chooseLabels(pixels) {
  const [marked, entry] = [markedPeak(), entryNamed(state.highlight)];
  const rank = (peak) => (peak === marked ? 0 : peak.entry === entry ? 1 : 2);
  const pitch = (LABEL_PITCH * (view[1] - view[0])) / pixels;
  const chosen = [];
  for (const peak of peaksInView().sort((a, b) => rank(a) - rank(b))) {
    const collides = (other) => other.height < 0 === peak.height < 0 && Math.abs(other.x - peak.x) < pitch;
    if (!chosen.some(collides)) chosen.push(peak);
  }
  return chosen.sort((a, b) => a.x - b.x);
}

/** The highest that the data and the model reach between two x, or the lowest if `sign` is −1. */
function reachBetween(plot, from, to, sign) {
  const [xs, values, , totals] = plot.data;
  let most = -Infinity;
  for (let at = Math.max(0, plot.valToIdx(from) - 1); at < xs.length && !(xs[at - 1] > to); at++) {
    if (values[at] !== null) most = Math.max(most, sign * values[at], sign * totals[at]);
  }
  return sign * most;
}

function drawLabels(plot) {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const half = (0.5 * LABEL_PITCH * px * (view[1] - view[0])) / bbox.width;
  const entry = entryNamed(state.highlight);
  labelled = chooseLabels(bbox.width / px);
  ctx.save();
  Object.assign(ctx, { font: `${12.5 * px}px system-ui, sans-serif`, textBaseline: "middle" });
  for (const peak of labelled) {
    const sign = peak.height < 0 ? -1 : 1;
    // A line that is cut off has its label at the plot's edge.
    const yOf = (reach) => {
      const y = plot.valToPos(Number.isFinite(reach) ? reach : peak.height, "y", true);
      return Math.max(bbox.top, Math.min(y, bbox.top + bbox.height - (sign < 0 ? 0.75 * LABEL_ROOM * px : 0)));
    };
    const x = plot.valToPos(peak.x, "x", true);
    // The label clears the curves beside it, and its leader runs down to the peak itself.
    const [tip, foot] = [0.1 * half, half].map((reach) => yOf(reachBetween(plot, peak.x - reach, peak.x + reach, sign)));
    Object.assign(ctx, { strokeStyle: "#999", lineWidth: px });
    ctx.stroke(new Path2D(`M${x} ${tip - sign * 2 * px}V${foot - sign * 8 * px}`));
    ctx.save();
    ctx.translate(x, foot - sign * 10 * px);
    ctx.rotate(-Math.PI / 2);
    ctx.fillStyle = colour(peak.entry === null ? "model" : peak.entry === entry ? "own" : "data");
    ctx.textAlign = sign < 0 ? "right" : "left";
    ctx.fillText(peak.label, 0, 0, ((sign < 0 ? 0.75 : 1) * LABEL_ROOM - 12) * px);
    ctx.restore();
  }
  ctx.restore();
  // A canvas says nothing to a screen reader.
  const [low, high] = view.map((x) => freqAt(x).toFixed(1));
  const names = labelled.map((peak) => (peak.height < 0 ? `${peak.label} (absorption)` : peak.label));
  plot.root.ariaLabel = `${low} to ${high} MHz: ${names.join(" ")}`;
}

/** The peak under a pixel of a plot. One with a label comes before one without. */
function peakAt(plot, left) {
  const distance = (peak) => Math.abs(plot.valToPos(peak.x, "x") - left);
  const nearest = (list) => list.filter((peak) => distance(peak) < 0.6 * LABEL_PITCH).sort((a, b) => distance(a) - distance(b))[0];
  return nearest(labelled) ?? nearest(peaksInView());
}
