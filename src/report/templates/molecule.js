// One molecule: its verdict, the gallery of its lines, and its population diagram.

let openEntry = -1;
let moleculePlots = [];

const segmentOf = (line) => run.segments.findLast((segment) => segment.start <= line.view[0]);

function stillPlot(parent, options, columns) {
  const still = { width: parent.clientWidth, legend: { show: false }, cursor: { show: false } };
  moleculePlots.push(new uPlot({ ...still, ...options }, columns, parent));
}

const markElement = (mark) => element("b", { className: `mark ${mark}`, title: new Map(run.marks).get(mark) }, mark);

function galleryFigure(line) {
  const detail = `Eᵤₚ ${line.e_up_k.toFixed(0)} K, τ ${+line.opacity.toPrecision(2)}, ${line.transition}`;
  const caption = [markElement(line.mark), `${line.rest_mhz.toFixed(3)} MHz`, element("br", {}), ...typeset(detail)];
  const figure = element("figure", { tabIndex: 0, title: line.transition }, element("figcaption", {}, ...caption));
  return activates(figure, () => showInSpectrum(line));
}

function drawGalleryLine(figure, line, own) {
  const segment = segmentOf(line);
  const channels = Array.from({ length: line.view[1] - line.view[0] }, (_, step) => line.view[1] - 1 - step);
  const edges = channels.flatMap((at) => [at + 0.5, at - 0.5]);
  const histogram = (valueAt) => channels.flatMap((at) => Array(2).fill(orNull(valueAt(at))));
  const curves = [(at) => own[at], (at) => data[at] - baseline[at], (at) => model[at]].map(histogram);
  const [low, high] = padded(curves);
  const markVelocity = ({ ctx, bbox, valToPos }) => {
    ctx.fillStyle = "#ccc";
    ctx.fillRect(Math.round(valToPos(C_KMS - (C_KMS - line.velocity_kms) * run.to_frame, "x", true)), bbox.top, uPlot.pxRatio, bbox.height);
  };
  stillPlot(figure, {
    height: 0.55 * figure.clientWidth,
    padding: [6, 4, 0, 0],
    scales: { x: { time: false }, y: { range: [Math.max(low, -line.ceiling_k), Math.min(high, line.ceiling_k)] } },
    axes: [axis({ size: 24, space: 42 }), axis({ size: 44, space: 24 })],
    series: [{}, ownCurve(), curve("data", { width: 1.3 }), curve("model")],
    hooks: { drawClear: [markVelocity] },
  }, [edges.map((edge) => C_KMS * (1 - (run.to_frame * freqOf(segment, edge)) / line.rest_mhz)), ...curves]);
}

/** For each kind of point in the diagram: its symbol, its colour, and what it means. */
const READINGS = {
  measured: ["●", "data", "a thin line, with its noise"],
  thick: ["△", "data", "a thick line (τ > 1): a lower limit, which does not test the fit"],
  unseen: ["▼", "model", "a line that is not seen: a 3σ upper limit"],
  outshone: ["×", "model", "a line that is over three times too bright: an unknown blend, or a bad fit"],
};

function drawLevels(plot, levels) {
  const { ctx } = plot;
  const px = uPlot.pxRatio;
  const yOf = (value) => plot.valToPos(value, "y", true);
  ctx.save();
  ctx.setLineDash([]);
  for (const { e_up_k, log_column, interval, reading } of levels) {
    const [x, y, r] = [plot.valToPos(e_up_k, "x", true), yOf(log_column), 4 * px];
    const path = new Path2D({
      measured: interval && `M${x} ${yOf(interval[0])}V${yOf(interval[1])}`,
      thick: `M${x - r} ${y}h${2 * r}l${-r} ${-1.8 * r}z`,
      unseen: `M${x - r} ${y}h${2 * r}l${-r} ${1.8 * r}z`,
      outshone: `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`,
    }[reading]);
    const ink = colour(READINGS[reading][1]);
    Object.assign(ctx, { lineWidth: px, strokeStyle: ink, fillStyle: ink });
    ctx.stroke(path);
    if (reading === "measured") path.arc(x, y, 0.8 * r, 0, 2 * Math.PI);
    if (reading === "measured" || reading === "unseen") ctx.fill(path);
  }
  ctx.restore();
}

function drawDiagram({ levels, curve: points }, isDoubtful) {
  const columns = [0, 1].map((at) => points.map((point) => point[at]));
  const range = padded([columns[1], levels.flatMap((level) => level.interval ?? level.log_column)]);
  stillPlot(byId("diagram"), {
    height: 340,
    scales: { x: { time: false }, y: { range } },
    axes: [axis({ size: 24, label: "Upper level's energy (K)" }), axis({ label: "log₁₀ (Nᵤ / gᵤ) (cm⁻²)" })],
    series: [{}, curve(isDoubtful ? "faint" : "own", { width: 2, pxAlign: 0, dash: isDoubtful ? [6, 5] : [] })],
    hooks: { draw: [(plot) => drawLevels(plot, levels)] },
  }, columns);
  const keys = Object.entries(READINGS).flatMap(([reading, [symbol, ink, meaning]]) => {
    const count = levels.filter((level) => level.reading === reading).length;
    return count ? element("li", {}, element("b", { className: ink }, symbol), ` ${meaning} (${count})`) : [];
  });
  byId("diagram-keys").replaceChildren(...keys, element("li", {}, `The curve is the model${isDoubtful ? ", which these points do not bear out" : ""}.`));
}

/** The entry's rows of each table of species, with their flags in words. */
function ownTables(entry) {
  const own = run.sheets.map((each) => [each, each.rows.filter((row) => row.entry === entry && row.freq_mhz === null)]);
  const tables = own.filter(([, rows]) => rows.length).map(([{ title, columns }, rows]) => {
    const isShown = (_, at) => columns[at].kind !== "name" && rows.some((row) => row.cells[at] !== "" && row.cells[at] !== run.molecules[entry].reason);
    const shown = columns.filter(isShown);
    const body = rows.map((row) => rowElement(shown, { cells: row.cells.filter(isShown) }));
    return element("table", {}, element("caption", {}, title), headElement(shown), element("tbody", {}, ...body));
  });
  return [element("div", { className: "own-tables" }, ...tables), element("ul", { className: "legend" }, ...flagLegend(own.flatMap(([, rows]) => rows)))];
}

function showMolecule() {
  openEntry = entryNamed(state.molecule);
  for (const plot of moleculePlots.splice(0)) plot.destroy();
  if (openEntry < 0) return byId("molecule").close();
  const molecule = run.molecules[openEntry];
  const { gallery = [], warnings = [], diagram, legend = "", own = "" } = molecule.plots ?? {};
  byId("molecule-name").replaceChildren(...typeset(molecule.name));
  Object.assign(byId("molecule-status"), { className: `mark ${molecule.status}`, textContent: molecule.status });
  byId("molecule-reason").textContent = molecule.reason;
  byId("molecule-warnings").replaceChildren(...warnings.map((warning) => element("p", {}, warning)));
  byId("molecule-origin").textContent = `Catalogue entry ${molecule.entry} Spectroscopy: ${molecule.origin}`;
  byId("molecule-fit").replaceChildren(...ownTables(openEntry));
  byId("own-name").replaceChildren(...typeset(legend));
  byId("gallery").replaceChildren(...gallery.map(galleryFigure));
  const marks = run.marks.filter(([mark]) => gallery.some((line) => line.mark === mark));
  byId("gallery-keys").replaceChildren(...marks.map(([mark, meaning]) => element("li", {}, markElement(mark), ` ${meaning}`)));
  byId("figures").replaceChildren(...(molecule.figures ?? []).flatMap(({ title, note, image }) => [
    element("h3", {}, title), element("img", { src: image, alt: title }), element("p", { className: "note" }, ...typeset(note)),
  ]));
  byId("gallery-part").hidden = byId("in-spectrum").hidden = byId("save-molecule").hidden = !gallery.length;
  byId("diagram-part").hidden = !(diagram?.levels.length > 1);
  // Plots take their widths from the open dialog.
  if (!byId("molecule").open) byId("molecule").showModal();
  const spectrum = unpack(own);
  gallery.forEach((line, at) => drawGalleryLine(byId("gallery").children[at], line, spectrum));
  if (diagram?.levels.length > 1) drawDiagram(diagram, molecule.plots.is_doubtful);
}

function showInSpectrum(line) {
  const mhz = line.rest_mhz * (1 - line.velocity_kms / C_KMS);
  go({ molecule: "", highlight: state.molecule, range: rangeAround(mhz), line: mhzText(mhz) });
  byId("spectrum").scrollIntoView({ block: "nearest" });
}

/** Steps through the molecules in the order of the table. */
function openNeighbour(step) {
  const entries = [...new Set(shownRows.map((row) => row.entry))].filter((entry) => run.molecules[entry]);
  if (entries.length) openMolecule(entries.at((entries.indexOf(openEntry) + step) % entries.length));
}

watch(["molecule"], showMolecule);
byId("previous").onclick = () => openNeighbour(-1);
byId("next").onclick = () => openNeighbour(1);
byId("in-spectrum").onclick = () => showInSpectrum(run.molecules[openEntry].plots.gallery[0]);
byId("close").onclick = byId("molecule").oncancel = () => go({ molecule: "" });
