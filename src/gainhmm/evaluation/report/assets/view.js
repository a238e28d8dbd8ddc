// The data, the time range that every plot shows, and what the plots have in common.

const getElement = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const formatInteger = (value) => String(Math.round(value)).replace("-", "−");

const data = JSON.parse(getElement("data").textContent);
const MIN_SPAN_S = 0.25; // about one syllable
const TICK_STEPS = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const TICK_SPACING_PX = 70;

const view = {
  start: 0,
  span: data.duration,
  minSpan: Math.min(data.duration, MIN_SPAN_S),
  channelIndex: 0, // 0 for all channels, or a channel group's number
  getTime(fraction) { return this.start + fraction * this.span; },
  getFraction(time) { return (time - this.start) / this.span; },
  // The tolerance covers rounding to the player's sample rate.
  containsTime(time) { return Math.abs(time - this.getTime(0.5)) <= this.span / 2 + 1 / data.audio.sampleRate; },
  // Put `time` at `fraction` of the width.
  alignTime(time, fraction, span = this.span) {
    this.span = clamp(span, this.minSpan, data.duration);
    this.start = clamp(time - fraction * this.span, 0, data.duration - this.span);
  },
};

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

function formatTime(time, decimals) {
  const rounded = Number(time.toFixed(decimals));
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}:${seconds}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds}`;
}

// Replace a box's labels. Each is [fraction of the way from `side`, text].
function setLabels(box, side, labels) {
  for (const old of box.querySelectorAll("span")) old.remove();
  for (const [fraction, text] of labels) {
    const label = box.appendChild(document.createElement("span"));
    label.textContent = text;
    label.style[side] = `${100 * fraction}%`;
  }
}

function drawRuler() {
  const ruler = getElement("ruler");
  const pixelsPerSecond = ruler.clientWidth / view.span;
  const step = TICK_STEPS.find((s) => s * pixelsPerSecond >= TICK_SPACING_PX) ?? TICK_STEPS.at(-1);
  const end = view.start + view.span - (0.6 * TICK_SPACING_PX) / pixelsPerSecond;
  const labels = [];
  for (let i = Math.ceil(view.start / step); i * step < end; i++) {
    labels.push([view.getFraction(i * step), formatTime(i * step, step < 0.1 ? 2 : step < 1 ? 1 : 0)]);
  }
  setLabels(ruler, "left", labels);
}
