// Saves a part of the page as a PNG: its plots, and the words that stand among them.

function savePicture(parts, title) {
  const px = uPlot.pxRatio;
  const [MARGIN, HEAD] = [12, 40];
  const pieces = parts.flatMap((part) => [...part.querySelectorAll("canvas, img, .keys:not(.actions) i")]).filter((piece) => piece.offsetParent);
  const boxes = parts.filter((part) => part.offsetParent).map((part) => part.getBoundingClientRect());
  const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const [right, bottom] = ["right", "bottom"].map((side) => Math.max(...boxes.map((box) => box[side])));
  const canvas = element("canvas", { width: px * (right - left + 2 * MARGIN), height: px * (bottom - top + HEAD + MARGIN) });
  const ctx = canvas.getContext("2d");
  Object.assign(ctx, { fillStyle: "#fff", textBaseline: "middle" });
  ctx.fillRect(0, 0, canvas.width, canvas.height);
  ctx.scale(px, px);
  Object.assign(ctx, { fillStyle: colour("data"), font: "600 17px system-ui, sans-serif" });
  ctx.fillText(title, MARGIN, HEAD / 2);
  ctx.translate(MARGIN - left, HEAD - top);
  for (const piece of pieces) {
    const { x, y, width, height } = piece.getBoundingClientRect();
    ctx.fillStyle = getComputedStyle(piece).color;
    if (piece.matches("i")) ctx.fillRect(x, y, width, height);
    else ctx.drawImage(piece, x, y, width, height);
  }
  for (const holder of parts.flatMap((part) => [...part.querySelectorAll("figcaption, h3, .keys:not(.actions)")])) {
    const texts = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT);
    for (const range = new Range(); texts.nextNode(); ) {
      range.selectNode(texts.currentNode);
      const [box, style] = [range.getBoundingClientRect(), getComputedStyle(texts.currentNode.parentElement)];
      Object.assign(ctx, { fillStyle: style.color, font: `${style.fontWeight} ${style.fontSize} ${style.fontFamily}` });
      if (box.width) ctx.fillText(texts.currentNode.data.replace(/\s+/g, " "), box.x, box.y + box.height / 2, Math.min(box.width, holder.getBoundingClientRect().right - box.x));
    }
  }
  const download = `${title.normalize("NFKD").replace(/[^\p{L}\d.+]+/gu, "-").slice(0, 100)}.png`;
  element("a", { href: canvas.toDataURL(), download }).click();
}

byId("save").onclick = () => savePicture([byId("plots")], `${document.title}: ${view.map((x) => freqAt(x).toFixed(1)).join(" to ")} MHz`);
byId("save-molecule").onclick = () =>
  savePicture([byId("gallery-part"), byId("diagram-part"), byId("figures")], `${document.title}: ${run.molecules[openEntry].name}`);
