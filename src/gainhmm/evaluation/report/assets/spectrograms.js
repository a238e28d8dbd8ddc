// The three spectrograms, on one color scale.

const spectrum = data.spectrum;
const COLOR_STOPS = [[8, 6, 24], [48, 18, 96], [128, 36, 124], [204, 68, 96], [248, 146, 72], [255, 246, 190]];
const FREQUENCY_TICKS = [250, 1000, 2000, 4000, 8000, 16000];
const toMel = (hz) => Math.log1p(hz / spectrum.kneeHz);

// RGBA for each of a cell's 256 values.
const palette = new Uint32Array(Uint8ClampedArray.from({ length: 4 * 256 }, (_, i) => {
  const position = Math.min((i >> 2) / spectrum.rangeDb, 1) * (COLOR_STOPS.length - 1);
  const [low, high] = [Math.floor(position), Math.ceil(position)].map((stop) => COLOR_STOPS[stop][i & 3] ?? 255);
  return low + (high - low) * (position % 1);
}).buffer);

async function decodeCells(base64) {
  const stream = new Response(decodeBase64(base64)).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function computeMaximum(first, second) {
  const maximum = new Uint8Array(first.length);
  for (let i = 0; i < maximum.length; i++) maximum[i] = Math.max(first[i], second[i]);
  return maximum;
}

async function createSpectrogramPlot(figure) {
  const groupCells = await Promise.all(data.cells[figure.dataset.version].map(decodeCells));
  const cellsByChannel = [groupCells.reduce(computeMaximum), ...groupCells]; // indexed by `view.channelIndex`
  const { rows } = spectrum;
  const getColumn = (time) => clamp(Math.floor(time / spectrum.step), 0, groupCells[0].length / rows - 1);
  const canvas = figure.querySelector("canvas");
  const ticks = FREQUENCY_TICKS.filter((hz) => hz <= spectrum.topHz);
  const formatTick = (hz) => (hz < 1000 ? `${hz}` : `${hz / 1000}k`);
  setLabels(canvas.parentNode, "bottom", ticks.map((hz) => [toMel(hz) / toMel(spectrum.topHz), formatTick(hz)]));

  // Each pixel is the mean of the columns under it.
  function draw() {
    const cells = cellsByChannel[view.channelIndex];
    const width = Math.max(canvas.clientWidth, 1);
    const image = new ImageData(width, rows);
    const pixels = new Uint32Array(image.data.buffer);
    const sums = new Uint32Array(rows);
    for (let x = 0; x < width; x++) {
      const first = getColumn(view.getTime(x / width));
      const count = Math.max(getColumn(view.getTime((x + 1) / width)) - first, 1);
      sums.fill(0);
      for (let cell = first * rows; cell < (first + count) * rows; ) {
        for (let row = 0; row < rows; row++) sums[row] += cells[cell++];
      }
      for (let row = 0; row < rows; row++) pixels[(rows - 1 - row) * width + x] = palette[Math.round(sums[row] / count)];
    }
    Object.assign(canvas, { width, height: rows }).getContext("2d").putImageData(image, 0, 0);
  }

  // `height` is from 0 to 1, or null when the pointer is not over a spectrogram.
  function formatReadout(time, height) {
    if (height === null) return "";
    const hz = spectrum.kneeHz * Math.expm1(height * toMel(spectrum.topHz));
    const cell = cellsByChannel[view.channelIndex][getColumn(time) * rows + Math.min(Math.floor(height * rows), rows - 1)];
    return `${formatTime(time, 2)} · ${Math.round(hz)} Hz · ${cell ? "" : "≤ "}${formatInteger(spectrum.bottomDb + cell)} dB`;
  }

  return { figure, draw, formatReadout };
}

function drawColorScale() {
  const [low, bar, high] = getElement("scale").children;
  low.textContent = `Hz against time · ${formatInteger(spectrum.bottomDb)} dB`;
  high.textContent = `${formatInteger(spectrum.bottomDb + spectrum.rangeDb)} dB`;
  bar.style.background = `linear-gradient(90deg, ${COLOR_STOPS.map((stop) => `rgb(${stop})`)})`;
}
