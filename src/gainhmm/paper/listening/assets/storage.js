"use strict";
// Each listener and each answer has its own localStorage key, and no key is ever removed. A write from one tab
// therefore cannot undo a write from another.
//
//   gainhmm-listener/TEST/LISTENER       {trials: [{pair, a}], createdAt}
//   gainhmm-answer/TEST/LISTENER/INDEX   {rating, revision}
//   gainhmm-listening-TEST               {listener, trials, ratings}, from pages built by gainhmm 0.1.0; only read

const unsavedEntries = new Map();

// Write the entry, and retry those that failed earlier. What cannot be written stays in memory.
function saveEntry(key, value) {
  unsavedEntries.set(key, JSON.stringify(value));
  try {
    for (const [unsavedKey, text] of unsavedEntries) {
      localStorage.setItem(unsavedKey, text);
      unsavedEntries.delete(unsavedKey);
    }
  } catch {
    // The page displays a warning while `unsavedEntries` is not empty.
  }
}

function saveListener({ test, id, trials, createdAt }) {
  saveEntry(`gainhmm-listener/${test}/${id}`, { trials, createdAt });
}

// `revision` counts corrections, so that the newest rating can be found among several downloads.
function saveRating({ test, id, answers }, index, rating) {
  saveEntry(`gainhmm-answer/${test}/${id}/${index}`, { rating, revision: (answers[index]?.revision ?? -1) + 1 });
}

// Return the listeners of all tests, oldest first, as {test, id, trials, createdAt, answers}.
function loadListeners() {
  const entries = new Map([...(callOrNull(() => Object.entries(localStorage)) ?? []), ...unsavedEntries]);
  const readEntry = (key) => callOrNull(() => JSON.parse(entries.get(key)));
  const listeners = [];
  for (const key of entries.keys()) {
    const match = /^gainhmm-listener\/(\w+)\/(\w+)$/.exec(key) ?? /^gainhmm-listening-(\w+)$/.exec(key);
    const record = match && readEntry(key);
    if (!Array.isArray(record?.trials)) continue;
    const [, test, id = record.listener] = match;
    const answers = record.trials.map((_, index) => {
      const rating = record.ratings?.[index];
      return readEntry(`gainhmm-answer/${test}/${id}/${index}`) ?? (rating == null ? null : { rating, revision: 0 });
    });
    listeners.push({ test, id, trials: record.trials, createdAt: record.createdAt ?? 0, answers });
  }
  return listeners.sort((x, y) => x.createdAt - y.createdAt || (x.id < y.id ? -1 : 1));
}

// A tab keeps its listener across reloads. A new tab starts with the listener that was selected last.
function saveSelectedId(test, id) {
  for (const name of ["sessionStorage", "localStorage"]) {
    callOrNull(() => window[name].setItem(`gainhmm-selected/${test}`, id));
  }
}

function loadSelectedId(test) {
  const readId = (name) => callOrNull(() => window[name].getItem(`gainhmm-selected/${test}`));
  return readId("sessionStorage") ?? readId("localStorage");
}

// Storage throws when it is blocked or full, and JSON.parse when an entry is missing or corrupt.
function callOrNull(callback) {
  try {
    return callback();
  } catch {
    return null;
  }
}
