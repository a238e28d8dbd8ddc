// Connects the buttons, keys and gestures to the player and the plots.

const ZOOM_FACTOR = 2;
const SKIP_FRACTION = 0.05; // of the view, for an arrow key
const END_TOLERANCE_S = 0.05; // Play restarts the recording if less than this remains

const main = document.querySelector("main");
const versionButtons = document.querySelectorAll("#versions button");
const channelButtons = document.querySelectorAll("#channels button");
const player = new Player(requestRender);

let plots = [];
let selectedVersion = "denoised";
let hover = null; // { fraction, height } while the pointer is over a plot
let isLooping = false;
let isFollowing = true; // false while the user has panned the playhead out of view
let isViewStale = true;
let isRenderPending = false;

function requestRender() {
  if (!isRenderPending) requestAnimationFrame(renderFrame);
  isRenderPending = true;
}

function invalidateView() {
  isViewStale = true;
  requestRender();
}

function renderFrame() {
  isRenderPending = false;
  followPlayhead();
  if (isViewStale) drawView();
  isViewStale = false;
  drawCursors();
  if (player.isPlaying) requestRender();
}

function drawView() {
  drawRuler();
  for (const plot of plots) plot.draw();
  getElement("position").style.setProperty("--from", `${(100 * view.start) / data.duration}%`);
  getElement("position").style.setProperty("--to", `${(100 * view.getTime(1)) / data.duration}%`);
  getElement("zoom-in").disabled = view.span <= view.minSpan;
  getElement("zoom-out").disabled = getElement("zoom-all").disabled = view.span >= data.duration;
}

function drawCursors() {
  const { time } = player;
  main.style.setProperty("--playhead", `${100 * view.getFraction(time)}%`);
  main.style.setProperty("--playhead-shown", view.containsTime(time) ? "block" : "none");
  main.style.setProperty("--pointer", `${100 * (hover?.fraction ?? 0)}%`);
  main.style.setProperty("--pointer-shown", hover ? "block" : "none");
  const readoutTime = hover ? view.getTime(hover.fraction) : time;
  for (const { figure, formatReadout } of plots) {
    figure.querySelector(".readout").textContent = formatReadout(readoutTime, hover?.height ?? null);
  }
  getElement("clock").textContent = `${formatTime(time, 1)} / ${formatTime(data.duration, 1)}`;
  getElement("position").value = time;
  getElement("position").ariaValueText = formatTime(time, 0);
  getElement("play").ariaLabel = player.isPlaying ? "Pause" : "Play";
}

function followPlayhead() {
  if (view.containsTime(player.time)) isFollowing = true;
  else if (isFollowing && !isLooping) moveView(player.time, 0);
}

function updateLoop() {
  player.setLoop(isLooping ? [view.start, view.getTime(1)] : null);
}

function moveView(time, fraction, span) {
  view.alignTime(time, fraction, span);
  isFollowing = view.containsTime(player.time);
  if (isLooping) updateLoop();
  invalidateView();
}

// Centers on the playhead, unless the user has panned it out of view.
function zoomView(factor) {
  moveView(view.containsTime(player.time) ? player.time : view.getTime(0.5), 0.5, view.span / factor);
}

function seekTo(time) {
  player.seek(time);
  if (!view.containsTime(player.time)) moveView(player.time, 0.5);
  requestRender();
}

function togglePlayback() {
  if (getElement("play").disabled) return;
  if (player.isPlaying) return player.pause();
  if (data.duration - player.time < END_TOLERANCE_S) player.seek(isLooping ? view.start : 0);
  isFollowing = true;
  player.play();
  requestRender();
}

function toggleLoop() {
  getElement("loop").ariaPressed = isLooping = !isLooping;
  updateLoop();
  requestRender();
}

function selectVersion(version) {
  selectedVersion = version;
  player.selectStreams(version, view.channelIndex);
  for (const button of versionButtons) button.ariaPressed = button.value === version;
  for (const figure of main.children) figure.classList.toggle("selected", figure.dataset.version === version);
}

function selectChannel(channelIndex) {
  view.channelIndex = channelIndex;
  player.selectStreams(selectedVersion, channelIndex);
  channelButtons.forEach((button, index) => (button.ariaPressed = index === channelIndex));
  document.querySelectorAll(".figures").forEach((list, index) => (list.hidden = index !== channelIndex));
  invalidateView();
}

const buttonActions = {
  "play": togglePlayback,
  "loop": toggleLoop,
  "zoom-in": () => zoomView(ZOOM_FACTOR),
  "zoom-out": () => zoomView(1 / ZOOM_FACTOR),
  "zoom-all": () => zoomView(0),
};
const keyActions = {
  " ": togglePlayback,
  "l": toggleLoop,
  "c": () => selectChannel((view.channelIndex + 1) % data.tracks.length),
  "+": buttonActions["zoom-in"],
  "=": buttonActions["zoom-in"],
  "-": buttonActions["zoom-out"],
  "0": buttonActions["zoom-all"],
  "arrowleft": () => seekTo(player.time - SKIP_FRACTION * view.span),
  "arrowright": () => seekTo(player.time + SKIP_FRACTION * view.span),
  ...Object.fromEntries(VERSIONS.map((version, index) => [index + 1, () => selectVersion(version)])),
};

function bindControls() {
  for (const [id, action] of Object.entries(buttonActions)) getElement(id).onclick = action;
  for (const button of versionButtons) button.onclick = () => selectVersion(button.value);
  for (const button of channelButtons) button.onclick = () => selectChannel(Number(button.value));
  getElement("position").max = data.duration;
  getElement("position").oninput = (event) => seekTo(event.target.valueAsNumber);
  // A clicked button releases the focus, or Space would press it again.
  onclick = (event) => event.detail && event.target.closest("button")?.blur();
  onkeydown = (event) => {
    const action = keyActions[event.key.toLowerCase()];
    const pressesButton = event.key === " " && event.target.matches("button");
    if (!action || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  const onHover = (position) => {
    hover = position;
    requestRender();
  };
  bindGestures(main.querySelectorAll(".plot"), { onHover, onSeek: seekTo, onPan: moveView });
  addEventListener("DOMContentLoaded", () => (getElement("play").disabled = !isFileComplete()));
  onresize = invalidateView;
  for (const query of ["(prefers-color-scheme: dark)", "(forced-colors: active)"]) matchMedia(query).onchange = invalidateView;
}

async function initializePage() {
  bindControls();
  selectVersion(selectedVersion);
  selectChannel(0);
  drawColorScale();
  const spectrograms = await Promise.all([...main.querySelectorAll("[data-version]")].map(createSpectrogramPlot));
  plots = [...spectrograms, createLevelPlot(), createProbabilityPlot()];
  drawView();
  drawCursors();
  main.ariaBusy = false;
}

initializePage().catch((error) => showError(`The plots cannot be drawn. The file is corrupt, or the browser is too old. (${error})`));
