// The zoomable spectrum and its residual.

const PLOT_HEIGHT = 300;
const HINT = "Drag to zoom, and double-click to see all. The arrow keys pan. Click a line to mark it. U is an unidentified line.";

/** The highlighted entry's own spectrum. */
let highlighted = null;
/** The plot under the mouse, and the mouse's place in it. */
let pointer = null;

/** For each function of the channel, a histogram; or its lowest and highest in each pixel, where channels are finer. */
function sample(pixels, curves) {
  const columns = [[], ...curves.map(() => [])];
  for (const segment of visibleSegments()) {
    const [left, right] = view.map((x) => (x - segment.from) / segment.step_mhz);
    const stride = Math.ceil((right - left) / pixels);
    const end = Math.min(segment.len, Math.ceil(right));
    for (let first = Math.max(0, Math.floor(left)); first < end; first += stride) {
      const last = Math.min(first + stride, end);
      const edges = stride === 1 ? [first, last] : [(first + last) / 2, (first + last) / 2];
      columns[0].push(...edges.map((edge) => segment.from + edge * segment.step_mhz));
      curves.forEach((valueAt, column) => {
        let [low, high] = [Infinity, -Infinity];
        for (let at = segment.start + first; at < segment.start + last; at++) {
          const value = valueAt(at);
          if (value < low) low = value;
          if (value > high) high = value;
        }
        const rising = valueAt(segment.start + first) < valueAt(segment.start + last - 1);
        columns[column + 1].push(orNull(rising ? low : high), orNull(rising ? high : low));
      });
    }
    columns.forEach((column, at) => column.push(at ? null : column.at(-1)));
  }
  return columns;
}

/** Shades the gaps between windows, and the marked line. */
function shade(plot) {
  const band = (from, to, fill) => {
    const [left, right] = [Math.max(from, view[0]), Math.min(to, view[1])].map((x) => plot.valToPos(x, "x", true));
    plot.ctx.fillStyle = fill;
    if (right > left) plot.ctx.fillRect(left, plot.bbox.top, right - left, plot.bbox.height);
  };
  for (const segment of run.segments.slice(1)) band(segment.from - gap, segment.from, "#eceef1");
  const mhz = parseFloat(state.line);
  if (!isCovered(mhz)) return;
  const reach = Math.max((0.5 * mhz * run.fwhm_kms) / C_KMS, (3 * (view[1] - view[0])) / plot.width);
  band(xOf(mhz) - reach, xOf(mhz) + reach, colour("marked"));
}

const bothFrequencies = (mhz) => `${mhzText(mhz)} MHz observed, ${mhzText(mhz / run.doppler)} MHz at rest`;

/** Says what is under the mouse now, so it is called when the view moves too. */
function updateReadout() {
  let text = HINT;
  if (pointer) {
    const x = pointer.plot.posToVal(pointer.left, "x");
    const peak = peakAt(pointer.plot, pointer.left);
    text = x > segmentAtX(x).to ? "Between two windows: there is no data here." : `${bothFrequencies(freqAt(x))}.`;
    if (peak) text += ` Line at ${mhzText(peak.mhz)} MHz: ${peak.label}, ${peak.height.toPrecision(3)} K, S/N ${peak.snr.toFixed(0)}.`;
  }
  byId("readout").replaceChildren(...typeset(text));
}

function heightRange(plot) {
  let [low, high] = padded(plot.data.slice(1));
  if (state.magnify) {
    const sizes = plot.data[1].filter((value) => value !== null).map(Math.abs).sort((a, b) => a - b);
    const limit = 3 * sizes[Math.floor(0.8 * sizes.length)] || high;
    [low, high] = [Math.max(low, -limit), Math.min(high, limit)];
  }
  // Troughs have their labels below them, inside the plot.
  const hasTroughs = plot.series.length > 4 && peaksInView().some((peak) => peak.height < 0);
  const room = hasTroughs ? 0.75 * LABEL_ROOM : 0;
  return [low - ((high - low) * room) / (PLOT_HEIGHT - room), high];
}

function spectrumPlot(id, { xAxis, yLabel, series, draw, ...options }) {
  const zoomToSelection = (plot) => {
    const { left, width } = plot.select;
    if (width > 3) zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    plot.setSelect({ width: 0, height: 0 }, false);
  };
  const plot = new uPlot({
    width: byId(id).clientWidth,
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { setScale: false }, bind: { dblclick: () => () => go({ range: "" }) } },
    scales: { x: { time: false, range: () => view }, y: { range: heightRange } },
    axes: [axis({ splits: frequencyTicks, ...xAxis }), axis({ label: yLabel, size: 52, space: 24 })],
    series: [{}, ...series],
    hooks: { drawClear: [shade], draw: [...draw, updateReadout], setSelect: [zoomToSelection] },
    ...options,
  }, [[], ...series.map(() => [])], byId(id));
  plot.root.role = "img";
  const leftOf = (event) => event.clientX - plot.over.getBoundingClientRect().left;
  let pressed = null;
  plot.root.onmousedown = (event) => (pressed = leftOf(event));
  plot.root.onclick = (event) => {
    const peak = Math.abs(leftOf(event) - pressed) <= 3 && peakAt(plot, pressed);
    if (peak) markLine(peak.mhz);
  };
  plot.root.onmousemove = plot.root.onmouseleave = (event) => {
    const left = leftOf(event);
    pointer = event.type === "mousemove" && left >= 0 && left <= plot.over.clientWidth ? { plot, left } : null;
    updateReadout();
  };
  plot.over.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (event.ctrlKey) scale(event.deltaY > 0 ? 1.25 : 0.8, plot.posToVal(event.offsetX, "x"), { isPassing: true });
    else pan(event.deltaX / plot.width, { isPassing: true });
  });
  return plot;
}

const mainPlot = spectrumPlot("main-plot", {
  height: PLOT_HEIGHT + LABEL_ROOM,
  padding: [LABEL_ROOM, 24, 0, 0],
  xAxis: { size: 8, values: (_, ticks) => ticks.map(() => "") },
  yLabel: "Brightness (K)",
  series: [curve("data"), curve("baseline"), curve("model"), ownCurve()],
  draw: [drawLabels],
});
const residualPlot = spectrumPlot("residual-plot", {
  height: 140,
  padding: [4, 24, 0, 0],
  xAxis: { size: 24, label: "Observed frequency (MHz)", values: (_, ticks) => ticks.map((x) => +freqAt(x + 1e-7).toFixed(4)) },
  yLabel: "Residual, ±3σ",
  series: [curve("data"), curve("own", { dash: [4, 4] }), curve("own", { dash: [4, 4] })],
  draw: [],
});

function redraw() {
  const total = (at) => baseline[at] + model[at];
  const limit = (at) => 3 * run.noise_k[Math.floor(at / run.block)];
  const pixels = Math.max(mainPlot.width, 100) * uPlot.pxRatio;
  mainPlot.setData(sample(pixels, [(at) => data[at], (at) => baseline[at], total, (at) => highlighted?.[at] ?? NaN]));
  residualPlot.setData(sample(pixels, [(at) => data[at] - total(at), limit, (at) => -limit(at)]));
}

function goToTyped() {
  const [typed, isRest] = [byId("goto").value.trim(), byId("goto-frame").value === "rest"];
  const observed = typedFrequencies(typed).map((mhz) => (isRest ? mhz * run.doppler : mhz));
  const mhz = observed.find(isCovered);
  if (mhz) go({ range: rangeAround(mhz), line: mhzText(mhz) });
  const [kind, other] = isRest ? ["rest", "observed"] : ["observed", "rest"];
  let message = `No window covers the ${kind} frequency ${typed}.`;
  if (mhz) message = `Went to the ${kind} frequency ${mhzText(isRest ? mhz / run.doppler : mhz)} MHz (${other}: ${mhzText(isRest ? mhz : mhz / run.doppler)} MHz).`;
  else if (!observed.length) message = `“${typed}” is no frequency. Type one such as 234700, 234 700.5 or 234.7 GHz.`;
  byId("goto-message").textContent = typed && message;
}

watch(["highlight"], () => {
  const molecule = run.molecules[entryNamed(state.highlight)];
  highlighted = molecule?.plots ? unpack(molecule.plots.own) : null;
  const listed = run.molecules.filter((each) => each?.plots && (each.status !== "rejected" || each === molecule));
  const options = listed.map((each) => new Option(each.name, each.entry, false, each === molecule));
  byId("highlight").replaceChildren(new Option("Highlight a species", ""), ...options);
  byId("highlight-key").hidden = !highlighted;
  byId("highlight-name").replaceChildren(...typeset(molecule?.plots?.legend ?? ""));
});
watch(["range", "highlight", "magnify", "line"], () => {
  byId("magnify").checked = Boolean(state.magnify);
  byId("goto-message").textContent = "";
  redraw();
});

byId("highlight").onchange = ({ target }) => go({ highlight: target.value });
byId("magnify").onchange = ({ target }) => go({ magnify: target.checked ? "on" : "" });
byId("pan-left").onclick = () => pan(-0.8);
byId("pan-right").onclick = () => pan(0.8);
byId("zoom-in").onclick = () => scale(1 / 3);
byId("zoom-out").onclick = () => scale(3);
byId("zoom-all").onclick = () => go({ range: "" });
byId("goto").onkeydown = ({ key }) => key === "Enter" && goToTyped();
byId("goto-frame").onchange = goToTyped;
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox]), select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const keys = byId("molecule").open
    ? { ArrowLeft: "previous", ArrowRight: "next" }
    : { ArrowLeft: "pan-left", ArrowRight: "pan-right", "+": "zoom-in", "-": "zoom-out" };
  if (keys[event.key]) byId(keys[event.key]).click();
});
addEventListener("resize", () => {
  for (const plot of [mainPlot, residualPlot]) plot.setSize({ width: byId("spectrum").clientWidth, height: plot.height });
  redraw();
});
