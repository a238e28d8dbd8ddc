// Error messages. This script comes first in the file, so that it also runs if the rest is truncated.

function showError(message) {
  clearError();
  const paragraph = Object.assign(document.createElement("p"), { id: "error", className: "error", textContent: message });
  paragraph.setAttribute("role", "alert");
  (document.querySelector("nav") ?? document.body).prepend(paragraph);
}

function clearError() {
  document.getElementById("error")?.remove();
}

const isFileComplete = () => document.getElementById("end-of-file") !== null;

addEventListener("DOMContentLoaded", () => {
  if (!isFileComplete()) showError("This file is incomplete, so it cannot play. Copy or download it again.");
});
