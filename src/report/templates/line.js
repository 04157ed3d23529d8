// The marked line, and what could have made it if it is unidentified.

const CARRIER_COLUMNS = [
  ["Species", "", "name"], ["Transition", "", "text"], ["Rest", "MHz"], ["Eᵤₚ", "K"], ["Offset", "km s⁻¹"], ["It would take", "cm⁻²"],
  ["at", "K"], ["Other lines", "seen"], ["Other lines", "missing"], ["Score", ""], ["Verdict", "", "text"],
].map(([head, unit, kind = "number"]) => ({ head, unit, kind }));

function carrierRow([entry, isRuledOut, cells]) {
  const row = rowElement(CARRIER_COLUMNS, { entry, cells: [run.molecules[entry].name, ...cells, isRuledOut ? "ruled out" : "possible"] });
  row.classList.toggle("ruled-out", isRuledOut);
  row.querySelector("button").onclick = () => openMolecule(entry);
  return row;
}

function carrierAdvice({ mhz, carriers }) {
  const command = element("code", {}, `spectuner-mpi what ${mhzText(mhz)}`);
  if (!carriers) return ["It is too weak for its carriers to be listed here. ", command, " ranks them."];
  if (!carriers.length) {
    return [`No species that the run searched for has a line within ${+run.fwhm_kms.toPrecision(2)} km/s that could be so strong. `, command, " with --within-kms looks further."];
  }
  return ["Possible carriers, the likeliest first. Each is given the column that would make this line, and is scored by its other lines and its chemistry. One that is ruled out predicts lines that are missing. ", command, " lists those lines."];
}

watch(["line"], () => {
  const peak = markedPeak();
  byId("line").hidden = !peak;
  if (!peak) return;
  const isUnidentified = peak.entry === null;
  const name = run.molecules[peak.entry]
    ? [element("button", { className: "link", onclick: () => openMolecule(peak.entry) }, ...typeset(run.molecules[peak.entry].name))]
    : typeset(isUnidentified ? "Unidentified" : peak.label);
  byId("line-name").replaceChildren(...name);
  byId("line-facts").textContent = `${bothFrequencies(peak.mhz)}: ${peak.height.toPrecision(3)} K, S/N ${peak.snr.toFixed(0)}`;
  byId("line-advice").replaceChildren(...(isUnidentified ? carrierAdvice(peak) : []));
  const rows = (peak.carriers ?? []).map(carrierRow);
  byId("carriers").replaceChildren(element("table", { hidden: !rows.length }, headElement(CARRIER_COLUMNS), element("tbody", {}, ...rows)));
});
byId("unmark").onclick = () => go({ line: "" });
