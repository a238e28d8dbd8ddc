const getElement = (id) => document.getElementById(id);
const { test, sounds } = JSON.parse(getElement("data").textContent);
const player = getElement("player");
const playButtons = [getElement("play-a"), getElement("play-b")];
const ratingButtons = [...getElement("scale").querySelectorAll("button")];

let listenerId;
let trialIndex; // equals sounds.length on the final panel
let isReviewing; // whether the trial was already rated when it was opened
let playingButton = null;
const undownloadedIds = new Set(); // of listeners who have rated a pair since their last download

const findListener = (id) => loadListeners().find((listener) => listener.test === test && listener.id === id);
const countAnswers = (listener) => listener.answers.filter(Boolean).length;
const hasPlayedBoth = () => playButtons.every((button) => button.classList.contains("played"));

function findFirstUnrated({ answers }) {
  return answers.includes(null) ? answers.indexOf(null) : answers.length;
}

// Each listener has a random order of the pairs, and a random choice of which signal is A.
function createListener() {
  const drawIntegers = (count) => Array.from(crypto.getRandomValues(new Uint32Array(count)));
  const ranks = drawIntegers(sounds.length);
  const sides = drawIntegers(sounds.length);
  const trials = sounds.map((_, pair) => ({ pair, a: sides[pair] % 2 })).sort((x, y) => ranks[x.pair] - ranks[y.pair]);
  const id = drawIntegers(2).map((part) => part.toString(36)).join("");
  saveListener({ test, id, trials, createdAt: Date.now() });
  return id;
}

function selectListener(id) {
  listenerId = id;
  saveSelectedId(test, id);
  openTrial(findFirstUnrated(findListener(id)));
}

function openTrial(index) {
  trialIndex = index;
  isReviewing = Boolean(findListener(listenerId).answers[index]);
  player.pause();
  playingButton = null;
  for (const button of playButtons) button.classList.remove("played", "playing");
  renderPage();
  getElement(index < sounds.length ? "play-a" : "download").focus();
}

// Skip a trial that another tab has rated in the meantime.
function synchronizeWithStorage() {
  const listener = findListener(listenerId);
  if (!listener) selectListener(createListener()); // the browser's site data was cleared
  else if (listener.answers[trialIndex] && !isReviewing) openTrial(findFirstUnrated(listener));
  else renderPage();
}

function renderPage() {
  const listeners = loadListeners();
  const ownListeners = listeners.filter((listener) => listener.test === test);
  const listenerIndex = ownListeners.findIndex((listener) => listener.id === listenerId);
  const listener = ownListeners[listenerIndex];
  const answer = listener.answers[trialIndex];
  const isDone = trialIndex === sounds.length;
  const position = isDone ? "all pairs are rated" : `pair ${trialIndex + 1} of ${sounds.length}`;
  getElement("storage-error").hidden = unsavedEntries.size === 0;
  getElement("position").textContent = `Listener ${listenerIndex + 1}: ${position}`;
  getElement("progress").value = countAnswers(listener) / sounds.length;
  getElement("trial").classList.toggle("inactive", isDone);
  getElement("done").classList.toggle("inactive", !isDone);
  getElement("back").disabled = trialIndex === 0;
  getElement("next").disabled = !answer;
  getElement("add-listener").disabled = countAnswers(listener) === 0;
  getElement("hint").textContent = `Hear both sounds to the end to ${answer ? "change your rating" : "rate them"}.`;
  getElement("hint").classList.toggle("inactive", hasPlayedBoth());
  for (const button of ratingButtons) {
    // Unlike `disabled`, this keeps the scale in the tab order, directly after the Play buttons.
    button.setAttribute("aria-disabled", !hasPlayedBoth());
    button.setAttribute("aria-pressed", Number(button.value) === answer?.rating);
  }
  // A rebuilt page has a new test id, so it also offers the answers to the page that it replaced.
  const otherListeners = listeners.filter((other) => other.test !== test && countAnswers(other));
  getElement("listeners").replaceChildren(
    ...ownListeners.map((own, index) => createListenerRow(own, `Listener ${index + 1}`)),
    ...otherListeners.map((other) => createListenerRow(other, `Another test (${other.test})`)),
  );
}

function createListenerRow(listener, name) {
  const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const row = createElement("li");
  const addButton = (textContent, onclick, disabled) => {
    const button = createElement("button", { textContent, onclick, disabled, className: textContent.toLowerCase() });
    button.setAttribute("aria-label", `${textContent}: ${name}`);
    row.append(button);
  };
  row.setAttribute("aria-current", listener.id === listenerId);
  row.append(createElement("span", { textContent: `${name}: ${countAnswers(listener)} of ${listener.trials.length}` }));
  if (listener.test === test) addButton("Resume", () => selectListener(listener.id), listener.id === listenerId);
  addButton("Download", () => downloadAnswers(listener), countAnswers(listener) === 0);
  return row;
}

function downloadAnswers({ test, id, trials, answers }) {
  const records = trials.flatMap((trial, index) => (answers[index] ? [{ ...trial, ...answers[index] }] : []));
  const text = JSON.stringify({ test, listener: id, answers: records });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  link.download = `answers-${id}.json`;
  link.click();
  undownloadedIds.delete(id);
}

function playSide(side) {
  if (trialIndex === sounds.length) return;
  const { pair, a } = findListener(listenerId).trials[trialIndex];
  playingButton = playButtons[side];
  for (const button of playButtons) button.classList.toggle("playing", button === playingButton);
  player.src = sounds[pair][a ^ side];
  player.play().catch((error) => {
    if (error.name !== "AbortError") showPlaybackError(error); // starting another signal aborts this one
  });
}

function showPlaybackError(error) {
  playingButton?.classList.remove("playing");
  getElement("playback-error").textContent = `The sound could not be played. Press Play to retry. ${error.message}`;
  getElement("playback-error").hidden = false;
}

function rateTrial(rating) {
  if (!hasPlayedBoth()) return;
  saveRating(findListener(listenerId), trialIndex, rating);
  undownloadedIds.add(listenerId);
  selectListener(listenerId);
}

player.onerror = () => showPlaybackError(player.error);
player.onplaying = () => (getElement("playback-error").hidden = true);
player.onended = () => {
  playingButton?.classList.replace("playing", "played");
  renderPage();
};
playButtons.forEach((button, side) => (button.onclick = () => playSide(side)));
for (const button of ratingButtons) button.onclick = () => rateTrial(Number(button.value));
getElement("back").onclick = () => openTrial(trialIndex - 1);
getElement("next").onclick = () => openTrial(trialIndex + 1);
getElement("add-listener").onclick = () => selectListener(createListener());
getElement("download").onclick = () => downloadAnswers(findListener(listenerId));

addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.altKey || event.metaKey) return;
  const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}" i]`);
  if (!button) return;
  event.preventDefault();
  button.click();
});
addEventListener("beforeunload", (event) => {
  if (unsavedEntries.size && undownloadedIds.size) event.preventDefault();
});
addEventListener("storage", synchronizeWithStorage);
document.addEventListener("visibilitychange", synchronizeWithStorage); // a suspended tab misses storage events

getElement("loading").hidden = true;
document.querySelector("main").hidden = false;
const lastListener = findListener(loadSelectedId(test)) ?? loadListeners().filter((each) => each.test === test).pop();
selectListener(lastListener?.id ?? createListener());
scrollTo(0, 0); // focusing Play A must not scroll the instructions out of view
