// What the model tracked: the two levels, and the speech probability.

const trackTimes = data.tracks[0].time;
const getTracks = () => data.tracks[view.channelIndex];
const SILENCE_DB = -190;
const LEVEL_RANGE_DB = 80; // at most, so that near-silence does not flatten the rest
const OUTLIER_FRACTION = 0.01; // of the levels may lie under the axis, as they do before the first word

// The first point at or after `time`, or else the last.
function findPointIndex(time) {
  let [low, high] = [0, trackTimes.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (trackTimes[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The [x, value] points in view, averaged down to about one a pixel.
function getVisiblePoints(values, width) {
  const first = Math.max(findPointIndex(view.start) - 1, 0);
  const end = Math.min(findPointIndex(view.start + view.span) + 1, values.length);
  const poolSize = Math.ceil((end - first) / width);
  const computeMean = (series, i) => series.slice(i, i + poolSize).reduce((sum, value, _, all) => sum + value / all.length, 0);
  const points = [];
  for (let i = first - (first % poolSize); i < end; i += poolSize) {
    points.push([view.getFraction(computeMean(trackTimes, i)) * width, computeMean(values, i)]);
  }
  return points;
}

function createTrackPlot(figure, { names, low, high, ticks, isFilled, formatPoint }) {
  const canvas = figure.querySelector("canvas");
  const getFraction = (value) => (clamp(value, low, high) - low) / (high - low);
  setLabels(canvas.parentNode, "bottom", ticks.map(([value, label]) => [getFraction(value), label]));

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    const getY = (value) => 1 + (height - 2) * (1 - getFraction(value));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = "#8883";
    for (const [value] of ticks) context.fillRect(0, getY(value), width, 1);
    for (const name of names) {
      const points = getVisiblePoints(getTracks()[name], width);
      const color = getComputedStyle(figure.querySelector(`.${name}`)).color;
      Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth: isFilled ? 1 : 1.75, lineJoin: "round" });
      context.beginPath();
      for (const [x, value] of points) context.lineTo(x, getY(value));
      context.stroke();
      if (isFilled && points.length) {
        context.lineTo(points.at(-1)[0], height);
        context.lineTo(points[0][0], height);
        context.globalAlpha = 0.25;
        context.fill();
      }
    }
  }

  return { figure, draw, formatReadout: (time) => (trackTimes.length ? formatPoint(findPointIndex(time)) : "") };
}

function createLevelPlot() {
  // All channels share one axis, which ignores digital silence.
  const values = data.tracks.flatMap(({ speech, noise }) => speech.concat(noise)).filter((level) => level > SILENCE_DB);
  const levels = Float32Array.from(values.length ? values : [0]).sort();
  const lowest = levels[Math.floor(OUTLIER_FRACTION * levels.length)];
  const high = 10 * Math.ceil(levels.at(-1) / 10 + 0.1);
  const low = Math.max(10 * Math.floor(lowest / 10 - 0.1), high - LEVEL_RANGE_DB);
  const ticks = [];
  for (let level = high; level >= low; level -= high - low > 40 ? 20 : 10) ticks.push([level, formatInteger(level)]);
  const formatPoint = (i) => `speech ${formatInteger(getTracks().speech[i])} · noise ${formatInteger(getTracks().noise[i])} dBFS`;
  return createTrackPlot(getElement("levels"), { names: ["noise", "speech"], low, high, ticks, formatPoint });
}

function createProbabilityPlot() {
  const formatPoint = (i) => `${Math.round(100 * getTracks().probability[i])}%`;
  const ticks = [[0, "0"], [1, "100%"]];
  return createTrackPlot(getElement("probability"), { names: ["probability"], low: 0, high: 1, ticks, isFilled: true, formatPoint });
}
