// The spectrum's x axis: MHz, with the gaps between windows cut short.

const gap = 0.004 * run.segments.reduce((sum, segment) => sum + segment.len * segment.step_mhz, 0);
let fullWidth = -gap;
for (const segment of run.segments) {
  segment.low = freqOf(segment, segment.start - 0.5);
  segment.high = segment.low + segment.len * segment.step_mhz;
  segment.from = fullWidth + gap;
  segment.to = fullWidth = segment.from + segment.len * segment.step_mhz;
}
const segmentAtFreq = (mhz) => run.segments.findLast((segment) => segment.low <= mhz) ?? run.segments[0];
const segmentAtX = (x) => run.segments.findLast((segment) => segment.from <= x) ?? run.segments[0];
const isCovered = (mhz) => mhz >= run.segments[0].low && mhz <= segmentAtFreq(mhz).high;

/** How many MHz one unit of x is in the gap after a segment. */
const gapScale = (segment) => Math.max(1e-9, ((run.segments.find((next) => next.from > segment.to)?.low ?? Infinity) - segment.high) / gap);

function xOf(mhz, segment = segmentAtFreq(mhz)) {
  return mhz > segment.high ? segment.to + (mhz - segment.high) / gapScale(segment) : segment.from + mhz - segment.low;
}

function freqAt(x, segment = segmentAtX(x)) {
  return x > segment.to && x < fullWidth ? segment.high + (x - segment.to) * gapScale(segment) : segment.low + x - segment.from;
}

/** Enough decimals to tell the finest channels apart. */
const DECIMALS = Math.max(2, Math.ceil(-Math.log10(run.segments.reduce((least, segment) => Math.min(least, segment.step_mhz), 1))));
const mhzText = (mhz) => mhz.toFixed(DECIMALS);

let view = [0, fullWidth];
const visibleSegments = () => run.segments.filter((segment) => segment.to > view[0] && segment.from < view[1]);
const rangeText = ([from, to]) => (to - from < fullWidth ? [from, to].map((x) => freqAt(x).toFixed(DECIMALS + 1)).join(",") : "");

/** The nearest view that lies within the spectrum and has some channels. */
function fitted(from, to) {
  const width = Math.min(fullWidth, Math.max(to - from, 12 * segmentAtX(from).step_mhz));
  const left = Math.max(0, Math.min((from + to - width) / 2, fullWidth - width));
  return [left, left + width];
}

/** Some line widths either side of a frequency. */
function rangeAround(mhz) {
  const reach = Math.max((30 * mhz * run.fwhm_kms) / C_KMS, 40 * segmentAtFreq(mhz).step_mhz);
  return rangeText(fitted(xOf(mhz) - reach, xOf(mhz) + reach));
}

function zoom(from, to, options) {
  view = fitted(from, to);
  go({ range: rangeText(view) }, options);
}

const pan = (widths, options) => zoom(...view.map((x) => x + widths * (view[1] - view[0])), options);
const scale = (factor, about = (view[0] + view[1]) / 2, options) => zoom(...view.map((x) => about + factor * (x - about)), options);

watch(["range"], () => {
  const ends = state.range.split(",").map(parseFloat);
  if (state.range === rangeText(view)) return;
  view = ends.length === 2 && ends[0] < ends[1] && ends.every(Number.isFinite) ? fitted(...ends.map((mhz) => xOf(mhz))) : [0, fullWidth];
});

/** The multiples of a step between two frequencies. */
function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(0, Math.ceil(high / step) - first) }, (_, at) => (first + at) * step);
}

/** Round frequencies in each window, as far as there is room to print them. A narrow window gets its roundest. */
function frequencyTicks(plot) {
  const spacing = (85 * (view[1] - view[0])) / (plot.width - 80);
  const power = 10 ** Math.floor(Math.log10(spacing));
  const steps = [1, 2, 5, 10].map((factor) => factor * power);
  const choices = [steps.find((step) => step >= spacing), ...[1, 0.5, 0.1, 0.01, 0.001].map((factor) => factor * power)];
  const ticks = [];
  for (const segment of visibleSegments()) {
    const [low, high] = [Math.max(view[0], segment.from), Math.min(view[1], segment.to)].map((x) => freqAt(x, segment));
    const step = choices.find((step) => Math.ceil(low / step) * step < high);
    for (const mhz of step ? multiples(step, low, high) : []) {
      const x = xOf(mhz, segment);
      if (!(x - ticks.at(-1) < 0.7 * spacing)) ticks.push(x);
    }
  }
  return ticks;
}

/** What a typed frequency could be in MHz, the likeliest first. Empty if it is no frequency. */
function typedFrequencies(text) {
  const [, digits, unit] = text.toLowerCase().replace(/[\s'_]/g, "").match(/^([\d.,]+(?:e[+-]?\d+)?)([kmgt]?hz)?$/) ?? [];
  if (!digits) return [];
  // A comma is a decimal point, or stands between thousands.
  const numbers = [digits.replace(",", "."), digits.replace(/,(?=\d{3}(?!\d))/g, "")].map(Number).filter(Number.isFinite);
  const factors = unit ? [{ hz: 1e-6, khz: 1e-3, mhz: 1, ghz: 1e3, thz: 1e6 }[unit]] : [1, 1e3];
  return numbers.flatMap((number) => factors.map((factor) => number * factor));
}
